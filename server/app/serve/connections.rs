//! Accepts connections, and ends those of clients that are too slow or have gone.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::ServiceExt;

use crate::api::Peer;

/// A client may take this many times longer to read than to write, as a person at a pager does.
const READING_ALLOWANCE: u32 = 4;
/// Above the limits of one caller, so that it is those which answer.
const HTTP2_STREAMS: u32 = 1024;
/// What a request that waits for room may have sent. The connection's window covers all streams, or those that
/// wait could use it up, and stall the one whose turn it is.
const HTTP2_STREAM_WINDOW: u32 = 64 << 10;

#[derive(Clone)]
pub struct Server {
    pub router: Router,
    pub tls: Option<TlsAcceptor>,
    pub client_timeout: Duration,
    pub shutdown: CancellationToken,
}

impl Server {
    /// Returns after shutdown, once the open calls have ended.
    pub async fn serve(self, listener: TcpListener) {
        let connections = TaskTracker::new();
        while let Some(accepted) = self.shutdown.run_until_cancelled(listener.accept()).await {
            match accepted {
                Ok((stream, address)) => {
                    drop(connections.spawn(self.clone().greet(stream, Peer(address.ip()))))
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }

    async fn greet(self, stream: TcpStream, peer: Peer) {
        drop(stream.set_nodelay(true));
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(self.client_timeout * READING_ALLOWANCE));
        let stream = Box::pin(stream);
        let Some(tls) = &self.tls else {
            return self.converse(stream, peer).await;
        };
        let handshake = timeout(self.client_timeout, tls.accept(stream));
        if let Some(Ok(Ok(stream))) = self.shutdown.run_until_cancelled(handshake).await {
            self.converse(stream, peer).await;
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
    ) {
        let first_request = CancellationToken::new();
        let router = self.router.clone();
        let arrived = first_request.clone();
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            arrived.cancel();
            request.extensions_mut().insert(peer);
            router.clone().oneshot(request)
        });
        let mut builder = Builder::new(TokioExecutor::new());
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(self.client_timeout);
        builder
            .http2()
            .timer(TokioTimer::new())
            .enable_connect_protocol()
            .max_concurrent_streams(HTTP2_STREAMS)
            .initial_stream_window_size(HTTP2_STREAM_WINDOW)
            .initial_connection_window_size(HTTP2_STREAMS * HTTP2_STREAM_WINDOW)
            .keep_alive_interval(self.client_timeout)
            .keep_alive_timeout(self.client_timeout * READING_ALLOWANCE);
        let mut connection =
            pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
        // hyper's own limit begins only once it knows which HTTP is spoken.
        let silence = timeout(self.client_timeout, first_request.cancelled());
        tokio::select! {
            _ = connection.as_mut() => return,
            Err(_) = silence => return,
            () = self.shutdown.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        drop(connection.await);
    }
}
