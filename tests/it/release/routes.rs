//! The HTTP server's routes and methods.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    process::Child,
};

use super::{assert_unbroken, of_this_release, read_json, releases, write_json_once};
use crate::support::{Home, soon};

/// The paths that the OpenAPI document may leave out.
const UNLISTED: [&str; 5] = ["/", "/healthz", "/metrics", "/mcp", "/api/openapi.json"];

struct Served {
    address: String,
    _child: Child,
    _home: Home,
}

impl Served {
    async fn start() -> Self {
        let home = Home::new(json!({"store": "memory", "defaultAgentId": "echo"}));
        let mut command = home.command(&["serve", "--http", "127.0.0.1:0", "--no-auth", "--tools", "core,specialists"]);
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        let address = loop {
            let line = soon(lines.next_line()).await.unwrap().expect("the server ended");
            if let Some((_, rest)) = line.split_once("http://") {
                break rest.split([' ', '/']).next().unwrap().to_owned();
            }
        };
        Self { address, _child: child, _home: home }
    }

    /// The status and the JSON, if any, that an empty request such as `GET /healthz` gets.
    async fn send(&self, route: &str) -> (u64, Value) {
        let request =
            format!("{} HTTP/1.0\r\nhost: localhost\r\ncontent-length: 0\r\n\r\n", route.replace("{id}", "x"));
        let (mut socket, mut response) = (TcpStream::connect(&self.address).await.unwrap(), String::new());
        socket.write_all(request.as_bytes()).await.unwrap();
        soon(socket.read_to_string(&mut response)).await.unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), serde_json::from_str(body).unwrap_or_default())
    }

    /// The status of an empty request, or `None` if there is no such route. A 404 may also be about the id.
    async fn status(&self, route: &str) -> Option<u64> {
        let (status, body) = self.send(route).await;
        let about_the_id = body["data"]["reason"].as_str().is_some_and(|reason| reason != "route_not_found");
        (status != 405 && (status != 404 || about_the_id)).then_some(status)
    }
}

#[tokio::test]
async fn every_released_route_still_answers() {
    let served = Served::start().await;
    assert_eq!((served.status("GET /api/nothing").await, served.status("PUT /api/tasks").await), (None, None));
    for release in releases() {
        let mut faults = Vec::new();
        for (route, released) in read_json(&release.join("routes.json")).as_object().unwrap() {
            match served.status(route).await {
                None => faults.push(format!("{route} is gone")),
                // What was refused may come to be taken.
                Some(status) if status != 200 && *released != status => {
                    faults.push(format!("{route} gives {status}, and gave {released}"));
                }
                Some(_) => {}
            }
        }
        assert_unbroken(&release, &faults);
    }
}

#[tokio::test]
#[ignore = "writes fixtures; run it once, at a release"]
async fn capture_this_release() {
    let (served, mut routes) = (Served::start().await, json!({}));
    let (_, document) = served.send("GET /api/openapi.json").await;
    for path in document["paths"].as_object().unwrap().keys().map(String::as_str).chain(UNLISTED) {
        for method in ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"] {
            let route = format!("{method} {path}");
            if let Some(status) = served.status(&route).await {
                routes[route] = status.into();
            }
        }
    }
    write_json_once(&of_this_release("routes.json"), &routes);
}
