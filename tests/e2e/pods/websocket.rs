//! What is particular to WebSockets: browsers, framing and close codes.

use futures::{SinkExt, StreamExt};
use reqwest::Method;
use tokio_tungstenite::tungstenite::Message;

use super::pod::Pod;
use super::session::{EXEC, Session, Socket, handshake, route};
use crate::support::*;

pub fn register(suite: &mut Suite) {
    tests!(
        suite,
        [
            a_browser_sends_its_token_as_a_subprotocol,
            the_close_code_tells_how_a_session_ended,
        ]
    );
}

/// A client whose only header is the one that a page can set.
fn browser(client: &Client, token: &str) -> Client {
    let mut browser = client.anonymous();
    let offers = format!("bearer.gateway.karmada.io.{token}, v1.gateway.karmada.io");
    browser.headers.push(("sec-websocket-protocol", offers));
    browser
}

async fn a_browser_sends_its_token_as_a_subprotocol(world: &World) -> Result<()> {
    let (pod, client) = (
        Pod::start(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let request = pod.request(json!({"command": ["hostname"]}));
    let token = world.gateway.token(&[])?;
    let admin = browser(&client, &token);
    let session = Session::open(&admin, Transport::Rest, EXEC, request.clone()).await;
    assert_eq!(session.unwrap().finish().await.text(), "web\n");

    let user = world.unique("nobody");
    let nobody = browser(&client, &world.gateway.token(&["--user", &user])?);
    let socket = handshake(&nobody, EXEC, request.clone()).await.unwrap();
    assert_problem(
        &Session::over_websocket(socket).finish().await.end,
        403,
        "FORBIDDEN",
        "nobody",
    );

    let record = crate::audit::only_record(&client, json!({"caller": [user]})).await?;
    assert_eq!(record["outcome"], "FORBIDDEN");

    let refused = handshake(&browser(&client, "rubbish"), EXEC, request.clone()).await;
    assert_problem(&refused.unwrap_err(), 401, "UNAUTHENTICATED", "JWT");
    let in_url = with(&request, json!({"access_token": token}));
    let refused = handshake(&client.anonymous(), EXEC, in_url).await;
    assert_problem(
        &refused.unwrap_err(),
        401,
        "UNAUTHENTICATED",
        "Authorization",
    );
    assert_eq!(
        admin.http(Method::GET, "/v1/whoami").send().await?.status(),
        401
    );

    let mut other = client.clone();
    other
        .headers
        .push(("sec-websocket-protocol", "chat".into()));
    let refused = handshake(&other, EXEC, request.clone()).await;
    assert_problem(
        &refused.unwrap_err(),
        400,
        "INVALID_ARGUMENT",
        "v1.gateway.karmada.io",
    );
    let no_handshake = client
        .http(Method::GET, &route(EXEC, request))
        .send()
        .await?;
    assert_problem(
        &no_handshake.json().await?,
        400,
        "INVALID_ARGUMENT",
        "WebSocket",
    );
    assert!(!std::fs::read_to_string(world.gateway.log())?.contains(&token));
    Ok(())
}

/// The last text message, and the close frame's code and reason.
async fn ending(mut socket: Socket) -> Result<(Value, u16, String)> {
    let mut last = Value::Null;
    loop {
        match socket.next().await.unwrap()? {
            Message::Text(text) => last = serde_json::from_str(&text)?,
            Message::Close(Some(close)) => {
                return Ok((last, close.code.into(), close.reason.to_string()));
            }
            _ => {}
        }
    }
}

async fn the_close_code_tells_how_a_session_ended(world: &World) -> Result<()> {
    let (pod, client) = (
        Pod::start(world).await?,
        world.admin(Transport::Rest).await?,
    );
    let after = async |message| {
        let request = pod.request(json!({"command": ["sh"], "stdin": true}));
        let mut socket = handshake(&client, EXEC, request).await.unwrap();
        socket.send(message).await?;
        ending(socket).await
    };
    assert_eq!(
        after(Message::binary(&b"\0exit 7\n"[..])).await?,
        (json!({"ended": {"exitCode": 7}}), 1000, String::new())
    );
    for (message, mentions) in [
        (Message::text("ls\n"), "binary messages"),
        (Message::text(r#"{"resize": {"cols": 80}}"#), "cols"),
        (Message::binary(&b"ls\n"[..]), "byte 0"),
        (Message::binary(Vec::new()), "byte 0"),
    ] {
        let (last, code, reason) = after(message).await?;
        assert_problem(&last["error"], 400, &reason, mentions);
        assert_eq!((code, reason.as_str()), (4400, "INVALID_ARGUMENT"));
    }
    let (last, ..) = after(Message::binary(vec![0; 5 << 20])).await?;
    assert_problem(&last["error"], 413, "TOO_LARGE", "4 MiB");
    Ok(())
}
