use heddle_config::Config;
use heddle_proto::v1::tracker_client::TrackerClient;
use heddle_proto::v1::tracker_server::{Tracker, TrackerServer};
use heddle_proto::v1::{self, Reason};
use heddle_proto::{TOKEN_KEY, USER_KEY};
use heddle_transport::{listen, serve, token, user};
use prost::Message;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tonic::metadata::MetadataValue;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

const KEY: &str = "some.address";

async fn listen_on(address: &str) -> anyhow::Result<TcpListener> {
    listen(&Config::from_pairs([(KEY, address)]), KEY, "127.0.0.1:0").await
}

#[tokio::test]
async fn a_loopback_address_is_bound_in_any_of_its_forms() {
    for address in ["", "127.0.0.1:0", "localhost:0", "localhost"] {
        assert!(listen_on(address).await.unwrap().local_addr().unwrap().ip().is_loopback(), "{address:?}");
    }
}

#[tokio::test]
async fn an_address_that_cannot_be_used_is_refused_by_key() {
    let taken = listen_on("").await.unwrap();
    for (address, cause) in [
        (taken.local_addr().unwrap().to_string().as_str(), "the port is in use"),
        ("0.0.0.0:0", "set heddle.security.allow-insecure"),
        ("[::]:0", "set heddle.security.allow-insecure"),
        ("localhost:65536", "expected host:port"),
        (":0", "expected host:port"),
        ("http://localhost:0", "expected host:port"),
    ] {
        let error = listen_on(address).await.unwrap_err().to_string();
        assert!(error.starts_with(KEY) && error.contains(cause), "{address}: {error}");
    }
}

fn request_with(key: &'static str, value: &[u8]) -> Request<()> {
    let mut request = Request::new(());
    request.metadata_mut().insert_bin(key, MetadataValue::from_bytes(value));
    request
}

#[test]
fn a_user_name_is_safe_to_print_and_to_put_in_a_path() {
    for name in ["alice", "Zoë O'Neil", "a.b@EXAMPLE.COM"] {
        assert_eq!(user(&request_with(USER_KEY, name.as_bytes())).unwrap(), name);
    }
    for name in [&b""[..], b"..", b"a/b", b"a\nb", b"\x1b[2J", b"\xff", &[b'a'; 256]] {
        assert_eq!(Reason::of(&user(&request_with(USER_KEY, name)).unwrap_err()), Reason::Invalid, "{name:?}");
    }
    assert_eq!(Reason::of(&user(&Request::new(())).unwrap_err()), Reason::Invalid);
}

#[test]
fn a_token_is_read_from_its_header() {
    let sent = v1::Token { identifier: vec![1, 2], password: vec![3] };
    assert_eq!(token(&request_with(TOKEN_KEY, &sent.encode_to_vec())).unwrap(), sent);
    for request in [Request::new(()), request_with(TOKEN_KEY, b"\xff")] {
        assert_eq!(Reason::of(&token(&request).unwrap_err()), Reason::InvalidToken);
    }
}

/// Opens streams, and never ends them.
struct Silent;

#[tonic::async_trait]
impl Tracker for Silent {
    type JoinStream = tokio_stream::Pending<Result<v1::ManagerMessage, Status>>;

    async fn join(&self, _: Request<Streaming<v1::AgentMessage>>) -> Result<Response<Self::JoinStream>, Status> {
        Ok(Response::new(tokio_stream::pending()))
    }
}

#[tokio::test]
async fn stopping_cuts_open_streams_and_frees_the_port() {
    let listener = listen_on("").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (stop, stopped) = oneshot::channel();
    let server =
        tokio::spawn(serve(Routes::new(TrackerServer::new(Silent)), listener, async { stopped.await.unwrap() }));
    let mut client = TrackerClient::connect(format!("http://{address}")).await.unwrap();
    let mut stream = client.join(tokio_stream::pending()).await.unwrap().into_inner();

    stop.send(()).unwrap();
    server.await.unwrap().unwrap();
    assert!(stream.message().await.is_err());
    listen_on(&address).await.unwrap();
}
