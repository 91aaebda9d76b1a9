//! An HTTP server on loopback that plays scripted replies and records what it is sent.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// The size of each HTTP chunk, which reaches the client as a read of its own. 0 sends one.
    pub piece: usize,
    pub ending: Ending,
    /// The reply waits for one of these permits.
    pub gate: Option<Arc<Semaphore>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Ending {
    #[default]
    Clean,
    /// The connection is closed in the middle of the body.
    Reset,
    /// Nothing more is sent.
    Stall,
    /// The body is sent again and again.
    Endless,
    /// Not even the status line is sent.
    Mute,
}

impl Reply {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, body: body.to_string().into_bytes(), ..Self::default() }
    }

    pub fn error(status: u16, message: &str) -> Self {
        Self::new(status, json!({"error": {"message": message}}))
    }

    pub fn header(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn ending(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }
}

#[derive(Clone)]
pub struct Request {
    /// The method and the target.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub raw: String,
    pub json: Value,
}

type Responder = Box<dyn FnMut(&Request) -> Reply + Send>;

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    /// Answers when there is no script.
    responder: Option<Responder>,
    requests: Vec<Request>,
    /// What `/api/show` says of each model. Those requests are outside the script.
    shown: HashMap<String, Value>,
    connections: usize,
    hang_ups: usize,
}

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
    _server: AbortOnDropHandle<()>,
}

impl Mock {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, state) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                shared.lock().unwrap().connections += 1;
                connections.spawn(serve(BufReader::new(socket), shared.clone()));
            }
        });
        Self { url, state, _server: AbortOnDropHandle::new(server) }
    }

    pub fn play(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().script.extend(replies);
    }

    pub fn respond(&self, responder: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.state.lock().unwrap().responder = Some(Box::new(responder));
    }

    pub fn show(&self, model: &str, facts: Value) {
        self.state.lock().unwrap().shown.insert(model.into(), facts);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn last(&self) -> Request {
        self.state.lock().unwrap().requests.last().cloned().expect("no request came")
    }

    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    /// How many clients closed the connection while their reply was stalled.
    pub fn hang_ups(&self) -> usize {
        self.state.lock().unwrap().hang_ups
    }
}

async fn serve(mut socket: BufReader<TcpStream>, state: Arc<Mutex<State>>) -> io::Result<()> {
    socket.get_ref().set_nodelay(true)?;
    while let Some(request) = read(&mut socket).await? {
        let reply = {
            let mut state = state.lock().unwrap();
            if request.line == "POST /api/show" {
                Reply::new(200, state.shown.get(request.json["model"].as_str().unwrap()).unwrap_or(&json!({})))
            } else {
                let reply = state.script.pop_front().or_else(|| Some(state.responder.as_mut()?(&request)));
                state.requests.push(request);
                reply.unwrap_or_else(|| Reply::error(418, "the script has ended"))
            }
        };
        if let Some(gate) = &reply.gate {
            gate.acquire().await.unwrap().forget();
        }
        let headers: String = reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{headers}\r\n", reply.status);
        let pieces = reply.body.chunks(if reply.piece == 0 { usize::MAX } else { reply.piece });
        let body = pieces.flat_map(|piece| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        let body: Vec<u8> = body.collect();
        if reply.ending != Ending::Mute {
            socket.write_all(&[head.as_bytes(), &body].concat()).await?;
        }
        match reply.ending {
            Ending::Clean => socket.write_all(b"0\r\n\r\n").await?,
            Ending::Reset => break,
            Ending::Endless => loop {
                socket.write_all(&body).await?;
                tokio::task::yield_now().await;
            },
            Ending::Stall | Ending::Mute => {
                let _ = socket.read_u8().await;
                state.lock().unwrap().hang_ups += 1;
                break;
            }
        }
    }
    Ok(())
}

async fn read(socket: &mut BufReader<TcpStream>) -> io::Result<Option<Request>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if socket.read_line(&mut head).await? == 0 {
            return Ok(None);
        }
    }
    let headers = head.lines().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    socket.read_exact(&mut body).await?;
    let (line, raw) = (head.split(" HTTP/").next().unwrap().to_owned(), String::from_utf8_lossy(&body).into_owned());
    Ok(Some(Request { line, headers, json: serde_json::from_str(&raw).unwrap_or_default(), raw }))
}
