//! What the simulator's two drivers of a [`Manager`] share: the virtual clock, and a manager that is always the active one.

use heddle_config::Config;
use heddle_core::{Error, Time};
use heddle_manager_core::{Command, FromReply, Manager, Now, Outcome, Role, Start};
use heddle_runtime::{Installed, Policies, Refused, Runtime};

/// Where the clock starts, unless it is given a time.
pub const START: Time = 1_700_000_000_000;

/// Both of the manager's clocks show the virtual time.
pub fn at(time: Time) -> Now {
    Now { steady: time, wall: time }
}

/// Also gives the plugins' warnings.
pub fn start<T>(
    start: Start,
    now: Time,
    runtime: &Runtime,
    config: Config,
    plugins: Vec<Installed>,
) -> Result<(Manager<T>, Vec<heddle_config::Error>), Refused> {
    let mut started = start.finish(at(now), |cluster| Policies::start_with(runtime, config, plugins, cluster))?;
    let warnings = std::mem::take(&mut started.warnings);
    Ok((Manager::new(started, Role::Active { lease: None }).on_virtual_clock(), warnings))
}

/// # Panics
/// On any error but a refusal, since this manager never steps down and its store never fails.
pub fn open<R: FromReply>(outcome: Outcome) -> Result<R, Error> {
    match outcome {
        Ok(reply) => Ok(R::from_reply(reply)),
        Err(heddle_manager_core::Error::Refused(refusal)) => Err(refusal),
        Err(other) => panic!("a simulated manager has failed: {other}"),
    }
}

/// Carries out a command whose reply waits neither for a turn nor for a store.
pub fn at_once<R: FromReply, T: Default>(manager: &mut Manager<T>, command: Command) -> Result<R, Error> {
    open(manager.take(T::default(), command).expect("the reply is due at once").1)
}
