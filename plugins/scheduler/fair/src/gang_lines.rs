//! Keeps the applications that wait for nothing but a gang out of line, and brings back only the best of those alike that
//! could start.

use std::collections::BTreeSet;

use heddle_plugin_sdk::scheduler::{App, AppId, Ask, AskId, Event, GangLine, GangLines, View};

use crate::Fair;
use crate::order::Rank;
use crate::tree::QueueId;

#[derive(Default)]
pub struct WaitingGangs {
    parked: GangLines<QueueId, Option<Rank>>,
    /// The applications whose gangs the next turn compares with their queues' maximums.
    pub to_review: BTreeSet<AppId>,
}

impl Fair {
    /// Notes an application that has a gang, when either changes.
    pub(crate) fn hear_of_gangs(&mut self, view: &View, event: &Event) {
        let app = match *event {
            Event::AskGang(ask) | Event::AskCount { ask, .. } | Event::AskLocality(ask) if view[ask].gang.is_some() => {
                view[ask].app
            }
            Event::AppChanged { app, .. } | Event::AppAvoids(app) => app,
            _ => return,
        };
        self.gang_lines.to_review.insert(app);
    }

    /// The line for an application with these asks, if they are one gang.
    pub(crate) fn gang_line(&self, view: &View, asks: &[AskId]) -> Option<GangLine<QueueId>> {
        let &[ask] = asks else { return None };
        GangLine::of(view, &view[ask], self.apps[view[ask].app].leaf)
    }

    fn gang_could_start(&self, view: &View, ask: &Ask) -> bool {
        self.over_maximum(ask, &(ask.size * ask.count)).is_none()
            && self.gangs.is_worth_trying(view, &self.rooms, ask, true)
    }

    /// Takes a gang's application out of its leaf's line, unless the gang could start. Says whether it has.
    pub(crate) fn park_gang(&mut self, view: &View, line: GangLine<QueueId>, ask: &Ask) -> bool {
        if self.gangs.has_turn(ask) || self.gangs.is_set_aside(ask.id) || self.gang_could_start(view, ask) {
            return false;
        }
        self.gang_lines.parked.insert(line, ask, self.apps[ask.app].listed);
        self.apps[ask.app].aside = true;
        self.relist_app(&view[ask.app]);
        true
    }

    /// The caller relists the application.
    pub(crate) fn unpark_gang(&mut self, app: &App) {
        for ask in self.gang_lines.parked.of_app(app.id) {
            self.gang_lines.parked.remove(app.id, ask);
            self.apps[app.id].aside = false;
        }
    }

    pub(crate) fn wake_each_line(&mut self, view: &View) {
        self.gang_lines.parked.lines().into_iter().for_each(|line| self.wake_line(view, line));
    }

    pub(crate) fn wake_line(&mut self, view: &View, line: GangLine<QueueId>) {
        if let Some(ask) = self.gang_lines.parked.best(line, |ask| self.gang_could_start(view, &view[ask])) {
            self.recount(&view[view[ask].app]);
        }
    }
}
