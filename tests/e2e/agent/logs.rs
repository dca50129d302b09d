//! Reading and following containers' logs.

use std::collections::BTreeMap;

use heddle_proto::v1::{self, Reason};
use tonic::{Status, Streaming};

use super::stand::{APP, Stand, argv, assert_refused, id, shell};

async fn open(stand: &Stand, container: &str, follow: bool) -> Result<Streaming<v1::LogChunk>, Status> {
    let request = v1::ReadLogsRequest { application_id: APP.into(), container_id: container.into(), follow };
    Ok(stand.client().read_logs(request).await?.into_inner())
}

/// The rest of the stream, by the last digit of the container's id and the file's name.
async fn rest(mut stream: Streaming<v1::LogChunk>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::<_, String>::new();
    while let Some(chunk) = stream.message().await.unwrap() {
        let name = format!("{}/{}", chunk.container_id.chars().last().unwrap(), chunk.file);
        files.entry(name).or_default().push_str(&String::from_utf8(chunk.data).unwrap());
    }
    files
}

fn files(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, text)| (name.into(), text.into())).collect()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_follower_gets_output_as_it_comes_and_all_of_it_by_the_end() {
    let stand = Stand::new(&[]).await;
    let line = format!("printf first; {}; seq 300000; printf last >&2", stand.sandbox.wait_for("go"));
    stand.start(&id(2), shell(&line)).await.unwrap();
    let mut stream = open(&stand, &id(2), true).await.unwrap();
    assert_eq!(stream.message().await.unwrap().unwrap().data, b"first");
    assert_eq!(rest(open(&stand, &id(2), false).await.unwrap()).await, files(&[("2/stdout", "first")]));

    stand.sandbox.write("go", "");
    let numbers: String = (1..=300_000).map(|number| format!("{number}\n")).collect();
    assert!(rest(stream).await == files(&[("2/stdout", &numbers), ("2/stderr", "last")]));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_short_containers_output_is_never_missed() {
    let stand = Stand::new(&[]).await;
    for number in 2..10 {
        stand.start(&id(number), argv(&["echo", "hello"])).await.unwrap();
        let expected = files(&[(&format!("{number}/stdout"), "hello\n")]);
        assert_eq!(rest(open(&stand, &id(number), true).await.unwrap()).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn logs_can_be_read_after_the_application_and_hold_only_its_regular_files() {
    let stand = Stand::new(&[]).await;
    let private = stand.sandbox.write("private/file", "private");
    let (file, folder) = (private.display(), private.parent().unwrap().display());
    let line = format!("cd $LOG_DIRS; echo a > own.log; ln -s '{file}' link; mkfifo fifo; mkdir folder");
    stand.run(&id(2), shell(&line)).await;
    stand.run(&id(3), shell("echo b > /dev/stderr; echo c > /dev/stderr")).await;
    stand.run(&id(4), shell(&format!("rm -r $LOG_DIRS; ln -s '{folder}' $LOG_DIRS"))).await;
    let exit = stand.run(&id(5), shell(&format!("ln -sf '{file}' $LOG_DIRS/stderr; exit 1"))).await;
    assert!(!exit.diagnostics.contains("private"), "{exit:?}");
    stand.order(v1::Orders { finished_application_ids: vec![APP.into()], ..Default::default() });

    let all = rest(open(&stand, "", true).await.unwrap()).await;
    assert_eq!(all, files(&[("2/own.log", "a\n"), ("3/stderr", "b\nc\n")]));
    assert_refused(open(&stand, &id(6), true).await, Reason::NotFound, &id(6));
    assert_refused(open(&stand, "../..", false).await, Reason::Invalid, "container_id");
    assert_refused(open(&stand, "container_1_0002_01_000002", false).await, Reason::InvalidContainer, APP);
}
