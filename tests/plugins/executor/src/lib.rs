//! An executor that leaves its mark in the variable `EXECUTOR`, or fails with its setting `fail`.

use fault::Fault;
use heddle_plugin_sdk::executor::{Command, Container, Executor, Plan, Variable};
use heddle_plugin_sdk::{Invalid, Plugin, Settings};

pub struct Marks(Fault, Option<String>);

impl Plugin for Marks {
    const SUMMARY: &str = "Runs a plain process with EXECUTOR set";

    fn configure(settings: &mut Settings) -> Result<Self, Invalid> {
        Ok(Marks(Fault::read(settings), fault::text(settings, "fail")))
    }
}

impl Executor for Marks {
    fn plan(&self, mut container: Container) -> Result<Plan, String> {
        self.0.strike();
        self.0.huge().or(self.1.clone()).map_or(Ok(()), Err)?;
        let Command::Argv(argv) = container.command else { return Err("it runs no shell lines".into()) };
        container.env.push(Variable { name: "EXECUTOR".into(), value: "scripted".into() });
        Ok(Plan::new(argv, container.env))
    }
}

heddle_plugin_sdk::export!(executor Marks);
