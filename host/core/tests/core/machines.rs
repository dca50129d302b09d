//! Every pair of state and event, against grids that are written apart from the tables.
//!
//! A grid has a column for each state, headed by a short name for it, and a row for each event. A cell is the state
//! that follows, `=` if the state stays, or `.` if the event is invalid there.

use std::path::Path;

use heddle_core::machine::{AppState, AttemptState, ContainerState, Machine, Named, NodeState, diagram};

fn assert_grid<M: Machine>(states: &[(&str, M)], grid: &str) {
    assert_eq!(states.iter().map(|&(_, state)| state).collect::<Vec<_>>(), M::ALL);
    let mut lines = grid.lines().filter_map(|line| line.split_once('|'));
    let state_of = |short: &str| states.iter().find(|&&(name, _)| name == short).unwrap().1;
    assert_eq!(lines.next().unwrap().1.split_whitespace().map(state_of).collect::<Vec<_>>(), M::ALL);
    let rows: Vec<_> =
        lines.map(|(event, cells)| (event.trim(), cells.split_whitespace().collect::<Vec<_>>())).collect();
    assert_eq!(rows.len(), M::Event::ALL.len(), "each event needs one row");
    for &event in M::Event::ALL {
        let (_, cells) = rows.iter().find(|(name, _)| *name == event.to_string()).expect("each event needs a row");
        assert_eq!(cells.len(), M::ALL.len(), "{event}");
        for (&state, &cell) in M::ALL.iter().zip(cells) {
            let expected = match cell {
                "." => None,
                "=" => Some(state),
                short => Some(state_of(short)),
            };
            assert_eq!(state.next(event), expected, "{event} in {state}");
        }
    }
}

#[test]
fn a_node_has_an_outcome_for_every_state_and_event() {
    use NodeState::*;
    assert_grid(
        &[
            ("new", New),
            ("run", Running),
            ("ill", Unhealthy),
            ("drain", Decommissioning),
            ("out", Decommissioned),
            ("lost", Lost),
            ("boot", Rebooted),
            ("down", Shutdown),
        ],
        "                                | new  run    ill    drain  out  lost  boot  down
        STARTED (healthy)                | run  .      .      .      run  run   run   run
        STARTED (unhealthy)              | ill  .      .      .      ill  ill   ill   ill
        STATUS_UPDATE (healthy)          | .    =      run    =      .    .     .     .
        STATUS_UPDATE (unhealthy)        | .    ill    =      =      .    .     .     .
        STATUS_UPDATE (drained)          | .    .      .      out    .    .     .     .
        RECONNECTED (healthy)            | .    =      run    =      .    .     .     .
        RECONNECTED (unhealthy)          | .    ill    =      =      .    .     .     .
        RECONNECTED (drained)            | .    .      .      out    .    .     .     .
        REBOOTING                        | .    boot   boot   boot   .    .     .     .
        EXPIRE                           | .    lost   lost   lost   .    .     .     .
        SHUTDOWN                         | .    down   down   down   .    .     .     .
        DECOMMISSION                     | out  out    out    out    .    .     .     .
        GRACEFUL_DECOMMISSION            | .    drain  drain  =      .    .     .     .
        RECOMMISSION (healthy)           | .    .      .      run    .    .     .     .
        RECOMMISSION (unhealthy)         | .    .      .      ill    .    .     .     .
        RESOURCE_UPDATE                  | =    =      =      =      =    =     =     =
        CONTAINER_ALLOCATED              | .    =      .      .      .    .     .     .
        UPDATE_CONTAINER                 | .    =      .      =      .    .     .     .
        SIGNAL_CONTAINER                 | .    =      .      =      .    .     .     .
        CLEANUP_CONTAINER                | =    =      =      =      =    =     =     =
        CLEANUP_APP                      | =    =      =      =      =    =     =     =
        FINISHED_CONTAINERS_PULLED_BY_AM | =    =      =      =      =    =     =     =",
    );
}

#[test]
fn an_application_has_an_outcome_for_every_state_and_event() {
    use AppState::*;
    assert_grid(
        &[
            ("new", New),
            ("sub", Submitted),
            ("acc", Accepted),
            ("run", Running),
            ("ending", Finishing),
            ("done", Finished),
            ("fail", Failed),
            ("kill", Killed),
        ],
        "                              | new   sub   acc   run     ending  done  fail  kill
        START                          | sub   .     .     .       .       .     .     .
        APP_ACCEPTED                   | .     acc   .     .       .       .     .     .
        APP_REJECTED                   | fail  fail  .     .       .       .     .     .
        ATTEMPT_REGISTERED             | .     .     run   .       .       .     .     .
        ATTEMPT_UNREGISTERED           | .     .     .     ending  .       .     .     .
        ATTEMPT_FINISHED               | .     .     .     done    done    .     .     .
        ATTEMPT_FAILED (attempts left) | .     .     =     acc     .       .     .     .
        ATTEMPT_FAILED (none left)     | .     .     fail  fail    .       .     .     .
        KILL                           | kill  kill  kill  kill    =       =     =     =",
    );
}

#[test]
fn an_attempt_has_an_outcome_for_every_state_and_event() {
    use AttemptState::*;
    assert_grid(
        &[
            ("new", New),
            ("sub", Submitted),
            ("wait", Scheduled),
            ("alloc", Allocated),
            ("up", Launched),
            ("run", Running),
            ("ending", Finishing),
            ("done", Finished),
            ("fail", Failed),
            ("kill", Killed),
        ],
        "                         | new   sub   wait   alloc  up    run     ending  done  fail  kill
        START                     | sub   .     .      .      .     .       .       .     .     .
        ATTEMPT_ADDED (managed)   | .     wait  .      .      .     .       .       .     .     .
        ATTEMPT_ADDED (unmanaged) | .     up    .      .      .     .       .       .     .     .
        CONTAINER_ALLOCATED       | .     .     alloc  .      .     .       .       .     .     .
        LAUNCHED                  | .     .     .      up     .     =       =       .     .     .
        REGISTERED                | .     .     .      run    run   .       .       .     .     .
        STATUS_UPDATE             | .     .     .      .      .     =       =       .     .     .
        UNREGISTERED (managed)    | .     .     .      .      .     ending  =       .     .     .
        UNREGISTERED (unmanaged)  | .     .     .      .      .     done    .       .     .     .
        CONTAINER_FINISHED        | .     .     .      fail   fail  fail    done    =     =     =
        EXPIRE                    | .     .     .      fail   fail  fail    done    =     =     =
        FAIL                      | fail  fail  fail   fail   fail  fail    =       =     =     =
        KILL                      | kill  kill  kill   kill   kill  kill    =       =     =     =",
    );
}

#[test]
fn a_container_has_an_outcome_for_every_state_and_event() {
    use ContainerState::*;
    assert_grid(
        &[
            ("new", New),
            ("alloc", Allocated),
            ("acq", Acquired),
            ("run", Running),
            ("done", Completed),
            ("exp", Expired),
            ("rel", Released),
            ("kill", Killed),
        ],
        "               | new    alloc  acq   run   done  exp  rel  kill
        START           | alloc  .      .     .     .     .    .    .
        ACQUIRED        | .      acq    .     .     .     .    .    .
        LAUNCHED        | .      .      run   =     =     =    =    =
        CHANGE_RESOURCE | .      .      =     =     .     .    .    .
        FINISHED        | .      .      done  done  =     =    =    =
        RELEASED        | .      .      rel   rel   =     =    =    =
        EXPIRE          | .      .      exp   .     =     =    =    =
        KILL            | kill   kill   kill  kill  =     =    =    =",
    );
}

#[test]
fn the_manuals_diagrams_are_those_of_the_tables() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/lifecycle.md");
    let manual = std::fs::read_to_string(&path).unwrap();
    let diagrams =
        [diagram::<NodeState>(), diagram::<AppState>(), diagram::<AttemptState>(), diagram::<ContainerState>()];
    let parts: Vec<_> = manual.split("```mermaid\n").collect();
    assert_eq!(parts.len(), 1 + diagrams.len(), "it should show a node, an application, an attempt and a container");
    let mut current = parts[0].to_owned();
    for (part, diagram) in parts[1..].iter().zip(diagrams) {
        current += &format!("```mermaid\n{diagram}{}", &part[part.find("```").unwrap()..]);
    }
    if std::env::var_os("HEDDLE_UPDATE_DOCS").is_some() {
        return std::fs::write(&path, current).unwrap();
    }
    let command = "HEDDLE_UPDATE_DOCS=1 cargo test --workspace --test core diagrams";
    assert!(manual == current, "the diagrams in docs/lifecycle.md are stale; run `{command}`");
}
