//! Finds the earliest room for a reservation in its plan, within the limits on one user. It changes nothing.

use heddle_plugin_sdk::Time;
use heddle_plugin_sdk::scheduler::{
    Calculator, Joining, Kinds, PartitionId, ROUNDING, Request, Reservation, Resources, Slot, Stage,
};

use super::occurrences;
use super::timeline::{Effort, Timeline};
use crate::Capacity;
use crate::config::{MAX_PERIOD_KEY, PlanConfig};

struct Search<'a> {
    request: &'a Request,
    calculator: &'a Calculator,
    /// No slot starts before this, and no occurrence after `horizon` meets anything that an earlier one does not.
    from: Time,
    horizon: Time,
    effort: Effort,
}

impl Capacity {
    pub(crate) fn fit_reservation(&self, now: Time, request: &Request) -> Result<Vec<Slot>, String> {
        let queue = self.tree.at(&request.queue).map(|queue| &self.tree[queue]);
        let (queue, plan) =
            queue.and_then(|it| Some((it, it.config.plan.as_ref()?))).ok_or("the queue is not reservable")?;
        let (path, key) = (&request.queue, |property| self.config.queue_key(&queue.config, property));
        if queue.config.stopped {
            return Err(format!("queue {path} is stopped ({})", key("state")));
        }
        if request.period_ms != 0 && !plan.max_period_ms.is_multiple_of(request.period_ms) {
            let (period, most) = (request.period_ms, plan.max_period_ms);
            return Err(format!("a period must divide {most} ms, and {period} does not ({MAX_PERIOD_KEY})"));
        }
        let all = self.reservations.by_id.values().filter(|it| it.queue == *path && it.id != request.id);
        let (all, own): (Vec<_>, Vec<_>) = (all.clone().collect(), all.filter(|it| it.user == request.user).collect());
        let last_end = all.iter().flat_map(|it| &it.slots).map(|slot| slot.end).fold(request.deadline, Time::max);
        let search = Search {
            request,
            calculator: &self.config.calculator,
            from: request.arrival.max(now),
            horizon: if request.period_ms == 0 { request.deadline } else { last_end + plan.max_period_ms },
            effort: Effort::default(),
        };

        let whole = queue.parts[PartitionId::DEFAULT].due.guaranteed;
        let peak = whole.map(|amount| (amount as f64 * plan.user_peak + ROUNDING) as i64);
        let mut free = Timeline::level(whole);
        search.make_way(&mut free, whole, &all)?;
        let mut allowed = free.clone();
        search.make_way(&mut allowed, peak, &own)?;
        let user = &request.user;
        match search.place(allowed)? {
            Some(slots) if search.is_within_average(plan, &whole, &own, &slots)? => Ok(slots),
            Some(_) => Err(format!(
                "{user} may reserve {}% of queue {path} on average over {} ms ({})",
                (plan.user_average * 100.0) as f32,
                plan.window_ms,
                key("average-capacity")
            )),
            None if search.place(free)?.is_some() => {
                let (most, key) = (self.show(&peak), key("instantaneous-max-capacity"));
                Err(format!("{user} may reserve at most {most} of queue {path} at one time ({key})"))
            }
            None if search.place(Timeline::level(whole))?.is_some() => Err(format!(
                "other reservations leave too little of the {} of queue {path} between the arrival and the deadline",
                self.show(&whole)
            )),
            None => Err(format!(
                "it does not fit by its deadline even in all {} of queue {path} ({})",
                self.show(&whole),
                key("capacity")
            )),
        }
    }
}

fn spans(slots: &[Slot], period_ms: u64, (from, to): (Time, Time)) -> impl Iterator<Item = (Time, Time, Resources)> {
    slots.iter().flat_map(move |slot| {
        let within = occurrences(slot, period_ms, from).take_while(move |&(start, _)| start < to);
        within.map(|(start, end)| (start, end, Resources::from(&*slot.size)))
    })
}

impl Search<'_> {
    /// Lowers `free` to what `others` leave of `most`, in whichever occurrence of the request they leave least.
    fn make_way(&self, free: &mut Timeline, most: Resources, others: &[&Reservation]) -> Result<(), String> {
        let (&Request { deadline, period_ms, .. }, from) = (self.request, self.from);
        let taken = others.iter().flat_map(|it| spans(&it.slots, it.period_ms, (from, self.horizon)));
        let window = Slot { start: from, end: deadline, size: Vec::new() };
        for (start, end, amount) in Timeline::sum(taken, &self.effort)?.steps(from) {
            // A step that reaches a third occurrence covers all of the second.
            for (opens, closes) in occurrences(&window, period_ms, start).take(2).take_while(|it| it.0 < end) {
                let folded = (start.max(opens) - (opens - from), end.min(closes) - (opens - from));
                free.change(folded, &self.effort, |free| free.zip(most - amount, i64::min))?;
            }
        }
        Ok(())
    }

    fn place(&self, mut free: Timeline) -> Result<Option<Vec<Slot>>, String> {
        let (stages, joining) = (&self.request.stages, self.request.joining);
        if joining == Joining::Any {
            let mut tries = stages.iter().map(|stage| self.place_stage(&mut self.copy(&free)?, stage, self.from));
            return tries.find_map(Result::transpose).transpose();
        }
        let (untouched, mut slots) = (self.copy(&free)?, Vec::<Slot>::new());
        let (mut from, mut next) = (self.from, 0);
        while let Some(stage) = stages.get(next) {
            let Some(more) = self.place_stage(&mut free, stage, from)? else { return Ok(None) };
            let gap = more[0].start - from;
            if joining == Joining::Unbroken && next > 0 && gap > 0 {
                // The whole has to start at least that much later.
                (from, next, free) = (slots[0].start + gap, 0, self.copy(&untouched)?);
                slots.clear();
                continue;
            }
            if joining != Joining::All {
                from = more[more.len() - 1].end;
            }
            slots.extend(more);
            next += 1;
        }
        Ok(Some(slots))
    }

    fn copy(&self, timeline: &Timeline) -> Result<Timeline, String> {
        self.effort.spend(timeline.len()).map(|()| timeline.clone())
    }

    /// Starts as many of the stage's groups as fit at each time in turn, and takes their room out of `free`.
    fn place_stage(&self, free: &mut Timeline, stage: &Stage, mut start: Time) -> Result<Option<Vec<Slot>>, String> {
        let group = Resources::from(&*stage.size).map(|amount| amount.saturating_mul(stage.together.into()));
        let (mut left, mut slots) = (stage.count / stage.together, Vec::new());
        while left > 0 {
            let Some(end) = start.checked_add(stage.duration_ms).filter(|&end| end <= self.request.deadline) else {
                return Ok(None);
            };
            // Nothing more can start until the step that has the least room is over.
            let (mut fitting, mut retry) = (left, start);
            for (_, until, room) in free.steps(start).take_while(|&(since, ..)| since < end) {
                self.effort.spend(1)?;
                if self.calculator.times(&group, &room) <= fitting {
                    (fitting, retry) = (self.calculator.times(&group, &room), until);
                }
            }
            if fitting > 0 {
                free.change((start, end), &self.effort, |room| room - group * fitting)?;
                slots.push(Slot { start, end, size: (group * fitting).into() });
                retry = retry.min(end);
            }
            (left, start) = (left - fitting, retry);
        }
        Ok(Some(slots))
    }

    /// YARN's `CapacityOverTimePolicy`: the user's part of the plan, averaged over any window.
    fn is_within_average(
        &self,
        plan: &PlanConfig,
        whole: &Resources,
        own: &[&Reservation],
        slots: &[Slot],
    ) -> Result<bool, String> {
        if plan.user_average >= plan.user_peak {
            return Ok(true);
        }
        let range = (self.from.saturating_sub(plan.window_ms), self.horizon + plan.window_ms);
        let earlier = own.iter().flat_map(|it| spans(&it.slots, it.period_ms, range));
        let load = Timeline::sum(earlier.chain(spans(slots, self.request.period_ms, range)), &self.effort)?;
        // Each step's start and share, and the integral up to it.
        let (mut steps, mut integral) = (Vec::new(), 0.0);
        for (start, end, amount) in load.steps(0) {
            let share = self.calculator.share(&amount, whole, Kinds::ALL);
            steps.push((start, share, integral));
            integral += share * (end - start) as f64;
        }
        let until = |time: Time| {
            let (start, share, before) = steps[steps.partition_point(|step| step.0 <= time) - 1];
            before + share * (time - start) as f64
        };
        // The heaviest window starts or ends at a step.
        let mut starts = steps.iter().flat_map(|step| [step.0, step.0.saturating_sub(plan.window_ms)]);
        let most = plan.user_average * plan.window_ms as f64 * (1.0 + ROUNDING);
        Ok(starts.all(|start| until(start + plan.window_ms) - until(start) <= most))
    }
}
