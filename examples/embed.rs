//! Supervises a service and a job from a Rust program: `cargo run --example embed`.

use taskward::{Ensure, Logs, Options, Result, Run, Stop, Supervisor, Wait};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // Before the runtime, since each task's keeper is this same program, run again.
    taskward::init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(supervise())?)
}

async fn supervise() -> Result<()> {
    let supervisor = Supervisor::new(Options::default())?;

    let mut clock = Ensure::new("example-clock");
    clock.command = Some("while true; do echo tick; sleep 1; done".into());
    clock.ready_log = Some("tick".into());
    for _ in 0..2 {
        let ensured = supervisor.perform(clock.clone()).await?;
        println!("{}: {:?}, {}", ensured.task.name, ensured.status, ensured.task.state);
    }

    let job = supervisor.perform(Run::new("echo working; exit 3")).await?.task;
    let ended = supervisor.perform(Wait::new(&job.name)).await?.task;
    let output = supervisor.perform(Logs::new(&job.name)).await?.stdout.unwrap_or_default();
    println!("the job printed {output:?} and {} with {:?}", ended.state, ended.exit_code);

    // Tasks outlive this program unless it stops them.
    for name in [clock.name, job.name] {
        let mut stop = Stop::new(name);
        stop.purge = true;
        supervisor.perform(stop).await?;
    }
    Ok(())
}
