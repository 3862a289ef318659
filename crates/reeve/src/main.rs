//! The `reeve` program: a thin command line over the engine.

mod cli;

fn main() {
    reeve_sandbox::serve_launch();
    std::process::exit(cli::main());
}
