//! A command on a pseudo-terminal, as a person would run it.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::eventually;

pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
    /// How much of the screen earlier expectations have used up.
    seen: usize,
}

impl Terminal {
    pub fn run(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = pty::openpt(flags).unwrap();
        pty::unlockpt(&ours).unwrap();
        tcsetwinsize(
            &ours,
            Winsize {
                ws_row: 40,
                ws_col: 120,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let theirs = pty::ioctl_tiocgptpeer(&ours, flags).unwrap();
        let end = || theirs.try_clone().unwrap();
        let child = command
            .env("TERM", "xterm")
            .stdin(end())
            .stdout(end())
            .stderr(end())
            .spawn()
            .unwrap();

        let (keyboard, screen) = (File::from(ours), Arc::new(Mutex::new(Vec::new())));
        let (mut output, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        let reader = std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(read @ 1..) = output.read(&mut piece) {
                shown.lock().unwrap().extend(&piece[..read]);
            }
        });
        Self {
            child,
            keyboard,
            screen,
            reader,
            seen: 0,
        }
    }

    /// Waits for `text` to appear after all that was expected before.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        eventually(&format!("the terminal shows {text:?}"), || {
            let ended = self.reader.is_finished();
            let screen = self.screen.lock().unwrap();
            let found = screen[self.seen..]
                .windows(text.len())
                .position(|window| window == text.as_bytes());
            assert!(
                found.is_some() || !ended,
                "no {text:?} in: {}",
                String::from_utf8_lossy(&screen)
            );
            found.map(|at| self.seen += at + text.len()).is_some()
        });
    }

    /// Whether `text` has appeared after all that was expected.
    pub fn shows(&self, text: &str) -> bool {
        self.screen.lock().unwrap()[self.seen..]
            .windows(text.len())
            .any(|window| window == text.as_bytes())
    }

    pub fn kill(mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.keyboard, "{line}").unwrap();
    }

    /// Waits for the command to succeed, and returns all that it showed.
    pub fn finish(mut self) -> String {
        let status = self.child.wait().unwrap();
        self.reader.join().unwrap();
        let screen = String::from_utf8_lossy(&self.screen.lock().unwrap()).into_owned();
        assert!(status.success(), "{status}: {screen}");
        screen
    }
}
