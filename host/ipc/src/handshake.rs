//! Owns the server's side of all that comes before a connection's first call: the preamble, SASL and the context.

use std::net::IpAddr;

use heddle_security::{Context, Security};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::digest::{self, DigestError, Exchange};
use crate::frame::{self, Draft, End, Frame};
use crate::gssapi;
use crate::wire::response_header::Code;
use crate::wire::sasl::{Offer, State};
use crate::wire::{ConnectionContext, RequestHeader, Sasl};
use crate::{CONTEXT_CALL_ID, Exception, Identity, MAGIC, Method, NO_SASL, SASL, SASL_CALL_ID, Service, VERSION};

const HTTP_METHODS: [&[u8; 4]; 7] = [b"GET ", b"HEAD", b"POST", b"PUT ", b"DELE", b"OPTI", b"PATC"];
const HTTP_ANSWER: &str = "HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop IPC, not HTTP. The pages and the REST routes are on the web address.\n";

const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";

impl From<DigestError> for Exception {
    fn from(error: DigestError) -> Self {
        Exception::new("javax.security.sasl.SaslException", error.to_string()).with_code(Code::FatalUnauthorized)
    }
}

pub struct Handshake<'a, R, W> {
    pub reader: &'a mut R,
    pub writer: &'a mut W,
    pub security: &'a Security,
    pub from: IpAddr,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Unpin> Handshake<'_, R, W> {
    pub async fn run<S: Service>(mut self, service: &S) -> Result<S::Session, End> {
        let proved = match (self.preamble().await?, self.methods::<S>()) {
            (NO_SASL, None) => None,
            (NO_SASL, Some(methods)) => {
                // Clients look for these words.
                let refusal = format!("SIMPLE authentication is not enabled.  Available:[{}]", methods.join(", "));
                return Err(Exception::unauthorized(refusal).into());
            }
            (SASL, _) => self.sasl(service).await.map_err(|end| match end {
                End::Refused(_, exception) => End::Refused(SASL_CALL_ID, exception),
                End::Gone => End::Gone,
            })?,
            (other, _) => {
                return Err(Exception::unauthorized(format!("{other} is no way to authenticate")).into());
            }
        };
        let context: ConnectionContext = self.receive(CONTEXT_CALL_ID, "the connection's context").await?;
        let caller = match (proved, self.security.kerberos().cloned()) {
            (Some(Identity::Kerberos { principal, .. }), Some(kerberos)) => {
                let (effective, from) = (context.user.effective, self.from);
                let map =
                    move || Ok(kerberos.user(&principal, effective.as_deref(), from).map(|user| (principal, user)));
                let (principal, user) = gssapi::blocking(map).await?.map_err(Exception::unauthorized)?;
                Some(Identity::Kerberos { principal, user })
            }
            (proved, _) => proved.or(context.user.effective.map(Identity::Named)),
        };
        let caller = caller.ok_or_else(|| Exception::unauthorized("the connection's context names no user"))?;
        Ok(service.open(caller).map_err(|error| error.with_code(Code::FatalUnauthorized))?)
    }

    /// By which a caller may prove who it is, or `None` if it need not.
    fn methods<S: Service>(&self) -> Option<Vec<&'static str>> {
        let token = (S::METHOD != Method::Simple).then_some(digest::METHOD);
        let kerberos = (S::METHOD != Method::Token && self.security.kerberos().is_some()).then_some(gssapi::METHOD);
        (S::METHOD == Method::Token || self.security.is_on()).then(|| token.into_iter().chain(kerberos).collect())
    }

    /// Gives the byte that says how the client authenticates.
    async fn preamble(&mut self) -> Result<u8, End> {
        let (mut magic, mut rest) = ([0; 4], [0; 3]);
        self.reader.read_exact(&mut magic).await?;
        if HTTP_METHODS.contains(&&magic) {
            self.writer.write_all(HTTP_ANSWER.as_bytes()).await?;
            return Err(End::Gone);
        }
        if magic != *MAGIC {
            return Err(
                Exception::fatal(Code::FatalHeader, "this port speaks Hadoop IPC, which starts with `hrpc`").into()
            );
        }
        self.reader.read_exact(&mut rest).await?;
        let [version, _service_class, authentication] = rest;
        let mismatch = || format!("Server IPC version {VERSION} cannot communicate with client version {version}");
        match version {
            VERSION => Ok(authentication),
            ..VERSION => {
                self.writer.write_all(&old_refusal(&mismatch())).await?;
                Err(End::Gone)
            }
            _ => Err(Exception::new(VERSION_MISMATCH, mismatch()).with_code(Code::FatalIpcVersion).into()),
        }
    }

    /// Gives who the caller has proved to be, or `None` if it is only to name itself.
    async fn sasl<S: Service>(&mut self, service: &S) -> Result<Option<Identity>, End> {
        self.receive_sasl(State::Negotiate).await?;
        let Some(methods) = self.methods::<S>() else {
            // A client that holds any token tries SASL on every port. Success at once tells it to do without.
            return self.send(Sasl { state: State::Success.into(), ..Sasl::default() }).await.map(|()| None);
        };
        let nonce = digest::nonce();
        let offer = Offer {
            method: digest::METHOD.into(),
            mechanism: digest::MECHANISM.into(),
            protocol: Some(String::new()),
            server_id: Some(digest::REALM.into()),
            challenge: Some(digest::challenge(&nonce)),
        };
        let kerberos = self.security.kerberos();
        let offers = [offer].into_iter().chain(kerberos.and_then(|it| it.principal()).map(gssapi::offer));
        let offers = offers.filter(|offer| methods.contains(&offer.method.as_str())).collect();
        self.send(Sasl { state: State::Negotiate.into(), token: None, offers }).await?;

        let initiate = self.receive_sasl(State::Initiate).await?;
        let chosen =
            methods.iter().find(|&method| matches!(&initiate.offers[..], [chosen] if chosen.method == *method));
        match (chosen.copied(), kerberos.and_then(|kerberos| kerberos.accept_ipc())) {
            (Some(digest::METHOD), _) => self.digest(service, &initiate, &nonce).await.map(Some),
            (Some(_), Some(context)) => self.gssapi(context, initiate.token.unwrap_or_default()).await.map(Some),
            _ => {
                Err(Exception::unauthorized(format!("this port takes only {} authentication", methods.join(" or ")))
                    .into())
            }
        }
    }

    /// The user is left for the connection's context to settle.
    async fn gssapi(&mut self, context: Context, first: Vec<u8>) -> Result<Identity, End> {
        let (mut context, reply) = gssapi::step(context, first).await?;
        let principal = context.peer().ok_or_else(|| Exception::unauthorized("Kerberos takes one step"))?.to_owned();
        if !reply.is_empty() {
            self.challenge(reply).await?;
        }
        let chosen = self.challenge(gssapi::layers(&mut context)?).await?;
        gssapi::check_layers(&mut context, &chosen)?;
        self.send(Sasl { state: State::Success.into(), ..Sasl::default() }).await?;
        Ok(Identity::Kerberos { principal, user: String::new() })
    }

    async fn challenge(&mut self, token: Vec<u8>) -> Result<Vec<u8>, End> {
        self.send(Sasl { state: State::Challenge.into(), token: Some(token), offers: Vec::new() }).await?;
        Ok(self.receive_sasl(State::Response).await?.token.unwrap_or_default())
    }

    async fn digest(&mut self, service: &impl Service, initiate: &Sasl, nonce: &str) -> Result<Identity, End> {
        let (exchange, proof) = Exchange::from_response(initiate.token(), nonce).map_err(Exception::from)?;
        let identifier = exchange.identifier().map_err(Exception::from)?;
        let password = service.password(identifier.clone()).await;
        let password = password.map_err(|error| error.with_code(Code::FatalUnauthorized))?;
        exchange.check(&proof, &password).map_err(Exception::from)?;
        let token = Some(exchange.confirmation(&password));
        self.send(Sasl { state: State::Success.into(), token, offers: Vec::new() }).await?;
        Ok(Identity::Token { identifier, password })
    }

    async fn receive<M: prost::Message + Default>(&mut self, call_id: i32, what: &str) -> Result<M, End> {
        let mut frame = Frame::read(self.reader, frame::SMALL_BYTES, None).await?;
        let header: RequestHeader = frame.next("the request's header")?;
        if header.call_id != call_id {
            let message = format!("expected {what}, not the call id {}", header.call_id);
            return Err(Exception::fatal(Code::FatalHeader, message).into());
        }
        Ok(frame.next(what)?)
    }

    async fn receive_sasl(&mut self, state: State) -> Result<Sasl, End> {
        let message: Sasl = self.receive(SASL_CALL_ID, "a SASL message").await?;
        if message.state != i32::from(state) {
            return Err(Exception::unauthorized(format!("expected SASL's {} now", state.as_str_name())).into());
        }
        Ok(message)
    }

    async fn send(&mut self, message: Sasl) -> Result<(), End> {
        let frame = Draft::answering(&frame::request_header(SASL_CALL_ID)).with(&message).finish();
        Ok(self.writer.write_all(&frame).await?)
    }
}

/// As clients from before version 9 read it: no call, a fatal status, and two texts with their lengths.
fn old_refusal(message: &str) -> Vec<u8> {
    let mut bytes = vec![0xff; 8];
    for text in [VERSION_MISMATCH, message] {
        bytes.extend((text.len() as u32).to_be_bytes());
        bytes.extend(text.bytes());
    }
    bytes
}
