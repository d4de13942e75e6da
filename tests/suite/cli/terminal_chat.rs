//! `clawcrew` and `chat`, on a pipe and on a terminal.

use std::{
    fs::File,
    io::{Read, Write},
    net::TcpListener,
    os::fd::FromRawFd,
    process::Child,
    ptr::null_mut,
    sync::Arc,
};

use parking_lot::Mutex;
use rustix::{
    process::{Pid, Signal, kill_process},
    termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize},
};
use serde_json::json;

use crate::{
    gateway::rooms::{delegating, echoing},
    support::{model::*, service::*},
};

#[test]
fn a_first_run_writes_the_team_rehearses_and_says_how_to_connect_a_model() {
    let home = Home::empty();
    let ran = home.run_with_input(&["chat", "--port", "0"], "ask research to look into tides\n");
    assert_eq!(
        ran.stderr
            .lines()
            .filter(|line| line.contains("ANTHROPIC_API_KEY"))
            .count(),
        1,
        "{ran:?}"
    );
    let said = ran.ok();
    assert!(
        said.contains("research completed t1") && said.contains("coordinator: [rehearsal]"),
        "{said}"
    );
    assert!(
        said.contains(&format!("file: {}", home.path("rehearsals/research").display())),
        "{said}"
    );
}

#[test]
fn piped_lines_are_answered_in_order_on_a_free_port_if_the_configs_is_taken() {
    let model = echoing();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let home = Team::new(&model, &["boss", "worker"])
        .set("gateway.port", json!(taken.local_addr().unwrap().port()))
        .write();
    let said = home
        .run_with_input(
            &["chat", "--name", "ann"],
            "\u{feff}一\r\n\r\n/new\r\n@worker two\r\n/quit\r\nthree",
        )
        .ok();
    assert_eq!(
        said,
        "boss: boss heard ann: 一\nclawcrew: 新的对话从这里开始。\nworker: worker heard ann: two\n"
    );
}

#[test]
fn a_piped_chat_attaches_to_the_service_and_fails_if_a_request_does() {
    let model = FakeModel::answering([Answer::error(400, "no such dial"), Answer::text("Fine.")]);
    let service = Team::new(&model, &["boss"]).serve();
    let ran = service.home.run_with_input(&["chat", "--room", "lab"], "one\ntwo\n");
    assert!(
        ran.stdout.contains("no such dial") && ran.stdout.ends_with("boss: Fine.\n"),
        "{ran:?}"
    );
    ran.failed(1);
    assert_eq!(service.texts("lab", "user"), ["one", "two"]);
}

/// The person's end, and the program's.
fn pseudo_terminal() -> (File, File) {
    let (mut near, mut far) = (0, 0);
    // SAFETY: `openpty` writes only the two descriptors, which nothing else owns.
    let ends = unsafe {
        assert_eq!(
            libc::openpty(&mut near, &mut far, null_mut(), null_mut(), null_mut()),
            0
        );
        (File::from_raw_fd(near), File::from_raw_fd(far))
    };
    // Unlike the originals, clones are not passed on to child processes.
    (ends.0.try_clone().unwrap(), ends.1.try_clone().unwrap())
}

/// The chat on a pseudo-terminal.
struct Terminal {
    child: Child,
    keyboard: File,
    device: File,
    output: Arc<Mutex<Vec<u8>>>,
}

impl Terminal {
    fn open(home: &Home) -> Self {
        let terminal = Self::run(home, &[]);
        terminal.wait_for("Ctrl-D leaves");
        terminal
    }

    fn run(home: &Home, args: &[&str]) -> Self {
        let (keyboard, device) = pseudo_terminal();
        tcsetwinsize(
            &device,
            Winsize {
                ws_row: 24,
                ws_col: 100,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let end = || device.try_clone().unwrap();
        let child = home
            .command(args)
            .env("NO_COLOR", "1")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();
        let output = Arc::<Mutex<Vec<u8>>>::default();
        let (mut screen, seen) = (keyboard.try_clone().unwrap(), output.clone());
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut bytes) {
                seen.lock().extend(&bytes[..count]);
            }
        });
        Self {
            child,
            keyboard,
            device,
            output,
        }
    }

    fn is_raw(&self) -> bool {
        !tcgetattr(&self.device)
            .unwrap()
            .local_modes
            .contains(LocalModes::ICANON)
    }

    fn press(&mut self, keys: &str) {
        wait_until("the prompt", || self.is_raw());
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    #[track_caller]
    fn wait_for(&self, text: &str) {
        wait_until(text, || String::from_utf8_lossy(&self.output.lock()).contains(text));
    }

    fn wait_for_clean_exit(&mut self) {
        assert!(wait_for("the end", || self.child.try_wait().unwrap()).success());
        assert!(!self.is_raw());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("{:?}", String::from_utf8_lossy(&self.output.lock()));
        }
    }
}

#[test]
fn on_a_terminal_serve_and_chat_print_a_link_that_signs_in() {
    let model = echoing();
    for command in ["serve", "chat"] {
        Terminal::run(&Team::new(&model, &["boss"]).write(), &[command, "--port", "0"]).wait_for("/#code=");
    }
}

#[test]
fn people_keep_typing_while_a_task_runs_and_ctrl_c_stops_it() {
    let model = delegating(&Gate::new());
    let mut terminal = Terminal::open(&Team::new(&model, &["boss", "worker"]).write());
    terminal.press("Add\r");
    terminal.wait_for("t1 worker · running");
    terminal.press("/sta\t\r");
    terminal.wait_for("Open: 1 request, 1 task");
    terminal.press("\x03");
    terminal.wait_for("Stopped 1 request and 1 task");
    terminal.press("\x04");
    terminal.wait_for_clean_exit();
}

#[test]
fn a_reply_shows_while_it_is_written() {
    let model = FakeModel::answering([Answer::text("So far so good").stall()]);
    let service = Team::new(&model, &["boss"]).serve();
    let mut terminal = Terminal::open(&service.home);
    terminal.press("hi\r");
    terminal.wait_for("So far");
    assert!(service.texts("general", "reply").is_empty());
    kill_process(Pid::from_child(&terminal.child), Signal::TERM).unwrap();
    terminal.wait_for_clean_exit();
}

#[test]
fn the_chat_remembers_what_was_typed_and_outlasts_a_restart_of_the_service() {
    let model = echoing();
    let mut service = Team::new(&model, &["boss", "worker"]).serve();
    let mut first = Terminal::open(&service.home);
    first.press("@w\thello\r");
    first.wait_for("worker heard operator: hello");
    service.restart();
    service.say("general", "bob", "meanwhile");
    first.wait_for("boss heard bob: meanwhile");
    let mut second = Terminal::open(&service.home);
    second.wait_for("bob › meanwhile");
    second.press("\x1b[A again\r");
    first.wait_for("worker heard operator: hello again");
}

#[test]
fn lines_that_arrive_in_one_burst_are_all_said() {
    let model = echoing();
    let service = Team::new(&model, &["boss"]).serve();
    let mut terminal = Terminal::open(&service.home);
    terminal.press("一\rtwo\rthree\r");
    service.wait_for_replies("general", 3);
    assert_eq!(service.texts("general", "user"), ["一", "two", "three"]);
}
