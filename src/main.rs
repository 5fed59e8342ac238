//! The `taskward` program.

fn main() -> std::process::ExitCode {
    taskward::main()
}
