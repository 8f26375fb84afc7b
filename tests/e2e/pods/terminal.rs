//! Exec and attach, on both transports.

use futures::{SinkExt, StreamExt, stream};
use karmada_gateway_proto::v1::{ExecOptions, ExecPodRequest, TerminalOutput};

use super::pod::Pod;
use super::session::{ATTACH, EXEC, Key, Session, Transcript};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    each!(
        suite,
        Transport::BOTH,
        [
            a_command_gives_its_output_and_exit_code,
            ten_mebibytes_come_back_through_cat_after_stdin_is_closed,
            a_terminal_takes_its_size_and_has_one_output,
            attach_follows_the_containers_spec,
            wrong_options_and_wrong_input_are_named,
        ]
    );
    tests!(
        suite,
        [
            ending_the_grpc_requests_closes_stdin,
            a_grpc_stream_is_checked_message_by_message
        ]
    );
}

async fn a_command_gives_its_output_and_exit_code(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    for (command, stdout, stderr, code) in [
        (json!(["hostname"]), "web\n", "", 0),
        (
            json!(["echo", "a,b", "", " c ", "&tty=true#%2F+é"]),
            "a,b   c  &tty=true#%2F+é\n",
            "",
            0,
        ),
        (
            json!(["sh", "-c", "echo out; oops; exit 42"]),
            "out\n",
            "sh: oops: not found\n",
            42,
        ),
        (json!(["cat"]), "", "", 0),
    ] {
        let request = pod.request(json!({"command": command}));
        let session = Session::open(&client, transport, EXEC, request)
            .await
            .unwrap();
        assert_eq!(session.started, json!({"container": "main", "tty": false}));
        let said = session.finish().await;
        assert_eq!(
            (said.text().as_str(), said.stderr.as_str()),
            (stdout, stderr)
        );
        assert_eq!(said.end, json!({"exitCode": code}));
    }
    let request = pod.request(json!({"command": ["missing"], "container": "sidecar"}));
    let session = Session::open(&client, transport, EXEC, request)
        .await
        .unwrap();
    assert_eq!(session.started["container"], "sidecar");
    assert_problem(
        &session.finish().await.end,
        502,
        "UPSTREAM_ERROR",
        "executable file not found",
    );
    Ok(())
}

async fn ten_mebibytes_come_back_through_cat_after_stdin_is_closed(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let sent: Vec<u8> = (0..10u32 << 18).flat_map(u32::to_le_bytes).collect();
    let request =
        pod.request(json!({"command": ["sh", "-c", "cat; echo done; exit 3"], "stdin": true}));
    let Session {
        mut input, output, ..
    } = Session::open(&client, transport, EXEC, request)
        .await
        .unwrap();
    let keys = sent.chunks(100_000).map(|chunk| Key::Stdin(chunk.to_vec()));
    let mut keys = stream::iter(keys.chain([Key::Control(json!({"closeStdin": true}))])).map(Ok);
    let (typed, said) = tokio::join!(input.send_all(&mut keys), Transcript::of(output));
    typed?;
    assert_eq!(
        (said.stdout.len(), said.end),
        (sent.len() + 5, json!({"exitCode": 3}))
    );
    assert!(said.stdout == [&sent[..], b"done\n"].concat());
    Ok(())
}

async fn a_terminal_takes_its_size_and_has_one_output(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    let request = pod.request(json!({"command": ["sh"], "stdin": true, "tty": true}));
    let mut shell = Session::open(&client, transport, EXEC, request)
        .await
        .unwrap();
    for (columns, rows) in [(80, 24), (200, 50)] {
        shell
            .control(json!({"resize": {"columns": columns, "rows": rows}}))
            .await;
        assert_eq!(
            shell.ask("stty size").await,
            format!("{rows} {columns}\r\n")
        );
    }
    assert_eq!(shell.ask("oops").await, "sh: oops: not found\r\n");
    shell.type_in("exit\r").await;
    assert_eq!(shell.finish().await.end, json!({"exitCode": 127}));

    let mut piped = pod.shell(&client, transport, json!({})).await;
    piped
        .control(json!({"resize": {"columns": 80, "rows": 24}}))
        .await;
    assert_eq!(piped.ask("stty size").await, "0 0\n");
    Ok(())
}

async fn attach_follows_the_containers_spec(world: &World, transport: Transport) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    for (container, tty, line_end, size) in [
        ("main", false, "\n", "0 0"),
        ("console", true, "\r\n", "24 80"),
    ] {
        let request = pod.request(json!({"container": container, "stdin": true, "tty": !tty}));
        let mut session = Session::open(&client, transport, ATTACH, request)
            .await
            .unwrap();
        assert_eq!(session.started, json!({"container": container, "tty": tty}));
        assert_eq!(
            session.read_line().await,
            format!("attached to a stand-in shell{line_end}")
        );
        session
            .control(json!({"resize": {"columns": 80, "rows": 24}}))
            .await;
        assert_eq!(session.ask("stty size").await, format!("{size}{line_end}"));
        session.type_in("exit 5\n").await;
        assert_eq!(
            session.finish().await.end,
            json!({}),
            "no exit code is made up"
        );
    }

    let request = pod.request(json!({"container": "sidecar"}));
    let mut watcher = Session::open(&client, transport, ATTACH, request.clone())
        .await
        .unwrap();
    assert!(watcher.read_line().await.starts_with("attached"));
    let problem = Session::refusal(
        &client,
        transport,
        ATTACH,
        with(&request, json!({"stdin": true})),
    )
    .await;
    assert_problem(&problem, 400, "INVALID_ARGUMENT", "started without stdin");
    Ok(())
}

async fn wrong_options_and_wrong_input_are_named(
    world: &World,
    transport: Transport,
) -> Result<()> {
    let (pod, client) = (Pod::start(world).await?, world.admin(transport).await?);
    for (fields, status, reason, mentions) in [
        (json!({"command": []}), 400, "INVALID_ARGUMENT", "command"),
        (
            json!({"container": "nope"}),
            400,
            "INVALID_ARGUMENT",
            "container nope is not valid",
        ),
        (
            json!({"cluster": ""}),
            400,
            "INVALID_ARGUMENT",
            "must specify a cluster",
        ),
        (json!({"name": "gone"}), 404, "NOT_FOUND", "gone"),
        (
            json!({"operationScope": "karmada"}),
            404,
            "NOT_FOUND",
            "set operationScope to members",
        ),
    ] {
        let request = with(&pod.request(json!({"command": ["sh"]})), fields);
        let problem = Session::refusal(&client, transport, EXEC, request).await;
        assert_problem(&problem, status, reason, mentions);
    }

    let mut watcher = Session::open(&client, transport, ATTACH, pod.request(json!({})))
        .await
        .unwrap();
    watcher.type_in("hello").await;
    assert_problem(
        &watcher.finish().await.end,
        400,
        "INVALID_ARGUMENT",
        "stdin is not set",
    );

    let mut shell = pod.shell(&client, transport, json!({})).await;
    shell
        .control(json!({"resize": {"columns": 65536, "rows": 1}}))
        .await;
    assert_problem(&shell.finish().await.end, 400, "INVALID_ARGUMENT", "65535");

    let mut shell = pod.shell(&client, transport, json!({})).await;
    shell.control(json!({"start": {}})).await;
    assert_problem(&shell.finish().await.end, 400, "INVALID_ARGUMENT", "start");
    pod.until_streams_are("").await
}

async fn ending_the_grpc_requests_closes_stdin(world: &World) -> Result<()> {
    let (pod, client) = (
        Pod::start(world).await?,
        world.admin(Transport::Grpc).await?,
    );
    let request =
        json!({"start": pod.request(json!({"command": ["cat"], "stdin": true})), "stdin": b"hi"});
    let answers = client
        .grpc::<ExecPodRequest, TerminalOutput>("ExecPod", request)
        .await
        .unwrap();
    let answers: Vec<_> = answers.map(Result::unwrap).collect().await;
    assert_eq!(answers[1]["stdout"], json!(b"hi"));
    assert_eq!(answers[2]["ended"], json!({"exitCode": 0}));
    Ok(())
}

async fn a_grpc_stream_is_checked_message_by_message(world: &World) -> Result<()> {
    #[derive(prost::Message)]
    struct Newer {
        #[prost(message, tag = "1")]
        start: Option<ExecOptions>,
        #[prost(bytes, tag = "3")]
        stdin: Vec<u8>,
        #[prost(bool, tag = "99")]
        safeguard: bool,
    }
    let client = world.admin(Transport::Grpc).await?;
    let unknown_scope = ExecOptions {
        operation_scope: 9,
        ..Default::default()
    };
    for (request, status, reason, mentions) in [
        (
            Newer::default(),
            400,
            "INVALID_ARGUMENT",
            "begin with a message that has start",
        ),
        (
            Newer {
                safeguard: true,
                ..Default::default()
            },
            400,
            "INVALID_ARGUMENT",
            "field number 99",
        ),
        (
            Newer {
                start: Some(unknown_scope),
                ..Default::default()
            },
            400,
            "INVALID_ARGUMENT",
            "operation_scope",
        ),
        (
            Newer {
                stdin: vec![0; 5 << 20],
                ..Default::default()
            },
            413,
            "TOO_LARGE",
            "too large",
        ),
    ] {
        let path = "/karmada.gateway.v1.PodService/ExecPod";
        let answer = client.grpc_raw::<_, TerminalOutput>(path, request).await;
        assert_problem(&answer.err().unwrap(), status, reason, mentions);
    }
    Ok(())
}
