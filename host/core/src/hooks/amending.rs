//! Passes jobs and asks down the chain of `admission` plugins, checks their amendments, and notes what each has done.

use std::sync::Arc;
use std::time::Duration;

use humantime::format_duration;

use super::{Amended, Amendment, Application, AskReview, Holdings, JobReview, ReviewNote, Reviewer, Usage};
use crate::apps::expected_run::{self, EXPECTED_RUN_TAG, expected_run_tag};
use crate::{Amounts, AppKey, AskRequest, Candidate, Cluster, Error, Resources};

/// How many more tags than a submission may have the plugins may leave a job with.
const MAX_ADDED_TAGS: usize = 16;
/// The latest are kept with an application.
const MAX_KEPT_NOTES: usize = 32;
const MAX_REASON_CHARS: usize = 500;

/// An ask as its AM sent it, by which the AM's next word on it is known.
#[derive(Clone, PartialEq)]
pub(crate) struct Requested {
    size: Amounts,
    expected_run_ms: u64,
}

/// One for each of the requests in a call: `None` unless the plugins have reviewed it.
type AsSent = Vec<Option<Box<Requested>>>;

/// A job that the plugins have accepted.
pub(crate) struct Reviewed {
    pub before: JobReview,
    pub job: JobReview,
    pub notes: Vec<Amended>,
}

impl Reviewed {
    pub fn new_priority(&self) -> Option<i32> {
        Some(self.job.app.priority).filter(|&priority| priority != self.before.app.priority)
    }

    pub fn amend(&self, candidate: &mut Candidate) {
        candidate.tags.clone_from(&self.job.app.tags);
        candidate.priority = self.new_priority().or(candidate.priority);
        if self.job.lifetime_s != self.before.lifetime_s {
            candidate.lifetime_s = self.job.lifetime_s;
        }
    }
}

impl Amended {
    /// Adds to an error the amendments that may have led to it.
    pub(crate) fn blame(notes: &[Amended], mut error: Error) -> Error {
        if let Error::Rejected(text) | Error::InvalidResource(text) | Error::AccessDenied(text) = &mut error {
            notes.iter().for_each(|note| text.push_str(&format!("; {note}")));
        }
        error
    }

    fn refusal(reviewer: &dyn Reviewer, subject: &str, reason: &str) -> Amended {
        let what = format!("refused {subject}: {reason:.MAX_REASON_CHARS$}");
        Amended { plugin: reviewer.name().into(), what, refused: true }
    }

    fn change(reviewer: &dyn Reviewer, what: String) -> Amended {
        Amended { plugin: reviewer.name().into(), what, refused: false }
    }
}

impl Cluster {
    /// Replaces the chain of `admission` plugins. What they have accepted is not reviewed again.
    pub fn set_reviewers(&mut self, reviewers: Vec<Arc<dyn Reviewer>>) {
        self.hooks.reviewers = reviewers;
    }

    /// What the plugins have changed or refused since the last call.
    pub fn take_reviews(&mut self) -> Vec<ReviewNote> {
        std::mem::take(&mut self.outbox.reviews)
    }

    pub(crate) fn has_reviewers(&self) -> bool {
        !self.hooks.reviewers.is_empty()
    }

    /// `existing` is the application, unless it is being submitted. The error is a plugin's refusal.
    pub(crate) fn review_job(&self, before: JobReview, existing: Option<AppKey>) -> Result<Reviewed, Amended> {
        let mut reviewed = Reviewed { job: before.clone(), before, notes: Vec::new() };
        if !self.has_reviewers() {
            return Ok(reviewed);
        }
        let usage = self.usage_around(&reviewed.job.app, existing);
        let subject = if existing.is_some() { "a change to the job" } else { "the job" };
        for reviewer in self.hooks.reviewers.iter().map(|reviewer| &**reviewer) {
            let refusal = |reason: String| Amended::refusal(reviewer, subject, &reason);
            for amendment in reviewer.review_job(self.now(), &reviewed.job, &usage).map_err(refusal)? {
                let change = self.amend_job(&mut reviewed.job, amendment, existing).map_err(refusal)?;
                reviewed.notes.extend(change.map(|what| Amended::change(reviewer, what)));
            }
        }
        reviewed.notes.truncate(MAX_KEPT_NOTES);
        Ok(reviewed)
    }

    /// Amends those of an AM's requests that are new or have grown. Gives each request as it was sent, and what was
    /// changed. One refusal fails them all. With `keeps_size`, so does an amendment that shrinks one.
    pub(crate) fn review_asks(
        &mut self,
        app: AppKey,
        requests: &mut [AskRequest],
        keeps_size: bool,
    ) -> Result<(AsSent, Vec<Amended>), Error> {
        let (mut sent, mut notes) = (vec![None; requests.len()], Vec::new());
        if !self.has_reviewers() {
            return Ok((sent, notes));
        }
        let (types, facts) = (&self.settings.resources, Application::from(&*self.apps[app].record.facts));
        let mut usage = None;
        for (request, sent) in requests.iter_mut().zip(&mut sent).filter(|(request, _)| request.count > 0) {
            let requested = Requested { size: request.size.clone(), expected_run_ms: request.expected_run_ms };
            let earlier = self.asks.find(app, request.name()).map(|ask| &self.asks[ask]).filter(|ask| {
                let is_as_kept = types.container_size(&request.size, &types.maximum()) == Ok(ask.facts.size)
                    && request.expected_run_ms == ask.facts.expected_run_ms;
                request.count <= ask.wanted && (is_as_kept || ask.requested.as_deref() == Some(&requested))
            });
            if let Some(ask) = earlier {
                (request.size, request.expected_run_ms) = (types.name(&ask.facts.size), ask.facts.expected_run_ms);
                sent.clone_from(&ask.requested);
                continue;
            }
            types.resolve(&request.size, Resources::ZERO)?;
            let Requested { size, expected_run_ms } = requested.clone();
            let mut ask = AskReview { app: facts.clone(), count: request.count, size, expected_run_ms };
            let usage = usage.get_or_insert_with(|| self.usage_around(&facts, Some(app)));
            if let Err(refusal) = self.review_ask(&mut ask, usage, keeps_size, &mut notes) {
                let error = Error::InvalidResource(refusal.to_string());
                self.note_reviews(app, vec![refusal]);
                return Err(error);
            }
            (request.size, request.expected_run_ms) = (ask.size, ask.expected_run_ms);
            *sent = Some(Box::new(requested));
        }
        Ok((sent, notes))
    }

    /// The size to which a container may grow, of the `size` that its AM wants, and what was changed.
    pub(crate) fn review_growth(
        &self,
        app: AppKey,
        size: &Amounts,
        expected_run_ms: u64,
    ) -> Result<(Amounts, Vec<Amended>), Amended> {
        let facts = Application::from(&*self.apps[app].record.facts);
        let (usage, mut notes) = (self.usage_around(&facts, Some(app)), Vec::new());
        let mut ask = AskReview { app: facts, count: 1, size: size.clone(), expected_run_ms };
        self.review_ask(&mut ask, &usage, false, &mut notes)?;
        Ok((ask.size, notes))
    }

    /// Keeps the notes with the application, and passes them on to its AM and the audit log.
    pub(crate) fn note_reviews(&mut self, key: AppKey, notes: Vec<Amended>) {
        for amended in notes {
            let app = &mut self.apps[key];
            let (user, id) = (app.record.facts.user.clone(), app.record.id);
            if !app.record.amended.contains(&amended) {
                for list in [&mut app.record.amended, &mut app.news.amended] {
                    list.drain(..list.len().saturating_sub(MAX_KEPT_NOTES - 1));
                    list.push(amended.clone());
                }
                self.note_app(key);
            }
            self.outbox.reviews.push(ReviewNote { user, app: id, amended });
        }
    }

    /// As [`Cluster::note_reviews`], but an AM that asks for the same again and again does not fill the audit log.
    pub(crate) fn note_amended_asks(&mut self, key: AppKey, mut notes: Vec<Amended>) {
        notes.retain(|note| !self.apps[key].record.amended.contains(note));
        self.note_reviews(key, notes);
    }

    fn review_ask(
        &self,
        ask: &mut AskReview,
        usage: &Usage,
        keeps_size: bool,
        notes: &mut Vec<Amended>,
    ) -> Result<(), Amended> {
        let least = self.settings.resources.resolve(&ask.size, Resources::ZERO).ok().filter(|_| keeps_size);
        for reviewer in self.hooks.reviewers.iter().map(|reviewer| &**reviewer) {
            let refusal = |reason: String| Amended::refusal(reviewer, "an ask", &reason);
            for amendment in reviewer.review_ask(self.now(), ask, usage).map_err(refusal)? {
                let change = self.amend_ask(ask, amendment, least).map_err(refusal)?;
                let note = change.map(|what| Amended::change(reviewer, what));
                if let Some(note) = note.filter(|note| notes.len() < MAX_KEPT_NOTES && !notes.contains(note)) {
                    notes.push(note);
                }
            }
        }
        Ok(())
    }

    /// Says what has changed, if anything, or else why the amendment cannot be made.
    fn amend_ask(
        &self,
        ask: &mut AskReview,
        amendment: Amendment,
        least: Option<Resources>,
    ) -> Result<Option<String>, String> {
        let types = &self.settings.resources;
        match amendment {
            Amendment::Size(size) => {
                let (old, new) = (self.amended_size(&ask.size)?, self.amended_size(&size)?);
                let (from, to) = (types.show(&old), types.show(&new));
                if least.is_some_and(|least| !least.fits_in(&new)) {
                    return Err(format!(
                        "it would shrink the ask from {from} to {to}, and a Hadoop AM does not use a container that is \
                         smaller than it asked for; ask for that size"
                    ));
                }
                ask.size = size;
                Ok((old != new).then(|| format!("changed the size of an ask from {from} to {to}")))
            }
            Amendment::ExpectedRunMs(ms) => {
                let has_changed = std::mem::replace(&mut ask.expected_run_ms, ms) != ms;
                Ok(has_changed.then(|| format!("set the expected run time of an ask to {}", show_ms(ms))))
            }
            Amendment::Priority(_) | Amendment::AddTag(_) | Amendment::RemoveTag(_) | Amendment::LifetimeS(_) => {
                Err("it amended a priority, a tag or a lifetime, which it can do only in a job".into())
            }
        }
    }

    /// Says what has changed, if anything, or else why the amendment cannot be made.
    fn amend_job(
        &self,
        job: &mut JobReview,
        amendment: Amendment,
        existing: Option<AppKey>,
    ) -> Result<Option<String>, String> {
        let (types, tags) = (&self.settings.resources, &mut job.app.tags);
        let change = match amendment {
            Amendment::Size(size) => {
                let Some(master_size) = &mut job.master_size else { return Ok(None) };
                let (old, new) = (self.amended_size(master_size)?, self.amended_size(&size)?);
                let (from, to) = (types.show(&old), types.show(&new));
                match existing {
                    None => *master_size = size,
                    Some(_) if types.container_size(&size, &types.maximum()) == Ok(old) => return Ok(None),
                    Some(_) => return Err(format!("it wants an AM of {to}, and this job's is {from} for good")),
                }
                (old != new).then(|| format!("changed the AM's size from {from} to {to}"))
            }
            Amendment::Priority(wanted) => {
                let (old, new) = (job.app.priority, wanted.min(self.settings.max_priority));
                job.app.priority = new;
                if new < wanted {
                    Some(format!(
                        "set the priority to {wanted}, which yarn.cluster.max-application-priority cuts to {new}"
                    ))
                } else {
                    (old != new).then(|| format!("changed the priority from {old} to {new}"))
                }
            }
            Amendment::AddTag(tag) => {
                let tag = tag.to_ascii_lowercase();
                self.check_app_tag(&tag).map_err(|cause| format!("it added a bad tag: {cause}"))?;
                let is_new = add_tag(tags, tag.clone());
                is_new.then(|| format!("added the tag {tag}"))
            }
            Amendment::RemoveTag(tag) => {
                let position = tags.iter().position(|own| own.eq_ignore_ascii_case(&tag));
                position.map(|position| format!("removed the tag {}", tags.remove(position)))
            }
            Amendment::LifetimeS(seconds) => {
                let lifetime_s = Some(seconds).filter(|&seconds| seconds > 0);
                let has_changed = std::mem::replace(&mut job.lifetime_s, lifetime_s) != lifetime_s;
                has_changed.then(|| format!("set the lifetime to {}", show_ms(seconds.saturating_mul(1000))))
            }
            Amendment::ExpectedRunMs(ms) if ms == job.expected_run_ms => None,
            Amendment::ExpectedRunMs(ms) => {
                tags.retain(|tag| !tag.starts_with(EXPECTED_RUN_TAG));
                if ms > 0 {
                    add_tag(tags, expected_run_tag(ms));
                }
                Some(format!("set the expected run time to {}", show_ms(ms)))
            }
        };
        if change.is_some() && tags.len() > self.settings.max_tags + MAX_ADDED_TAGS {
            return Err(format!("it added more than {MAX_ADDED_TAGS} tags"));
        }
        job.expected_run_ms = expected_run::in_tags(tags);
        Ok(change)
    }

    fn amended_size(&self, size: &Amounts) -> Result<Resources, String> {
        self.settings.resources.resolve(size, Resources::ZERO).map_err(|cause| format!("it gave a bad size: {cause}"))
    }

    /// It walks the live applications.
    fn usage_around(&self, subject: &Application, own: Option<AppKey>) -> Usage {
        let mut sums = [(0, 0, Resources::ZERO); 3];
        for (key, app) in self.apps.iter() {
            let facts = &app.record.facts;
            let counts = [own == Some(key), facts.user == subject.user, facts.queue == subject.queue];
            for ((applications, containers, used), _) in sums.iter_mut().zip(counts).filter(|&(_, counts)| counts) {
                *applications += 1;
                *containers += self.containers.of_app(key).len() as u32;
                *used += self.containers.used_by(key);
            }
        }
        let types = &self.settings.resources;
        let [app, user, queue] =
            sums.map(|(applications, containers, used)| Holdings { applications, containers, used: types.name(&used) });
        Usage { app, user, queue, cluster: types.name(&self.partitions.totals().total) }
    }
}

/// Keeps the tags sorted, with at most one expected run time. Says whether the tag is new.
fn add_tag(tags: &mut Vec<String>, tag: String) -> bool {
    if tag.starts_with(EXPECTED_RUN_TAG) {
        tags.retain(|own| *own == tag || !own.starts_with(EXPECTED_RUN_TAG));
    }
    let Err(position) = tags.binary_search(&tag) else { return false };
    tags.insert(position, tag);
    true
}

fn show_ms(ms: u64) -> String {
    if ms == 0 { "none".into() } else { format_duration(Duration::from_millis(ms)).to_string() }
}
