//! Drawing a history from a seed.

use fastrand::Rng;

use super::{Awaited, Content, Hand, History, How, Obstacle, Other, Resource, Setting, Step, Stop};

/// A history has at least this many steps between its first apply and its last destroy.
const FEWEST_STEPS: usize = 8;

/// The seed's last bits choose the resource and the CLI, so that any few seeds in a row cover all pairs.
pub fn history(seed: u64) -> History {
    let resource = if seed % 3 == 2 { Resource::BootstrapGit } else { Resource::Bootstrap };
    let mut dice = Dice { rng: Rng::with_seed(seed), settings: Setting::of(resource) };
    let mut steps = dice.beginning(resource);
    let length = steps.len() + dice.rng.usize(FEWEST_STEPS..FEWEST_STEPS + 3);
    while steps.len() < length {
        steps.extend(dice.episode());
    }
    steps.extend([Step::Unblock, Step::Destroy]);
    History { cli: if seed.is_multiple_of(2) { "tofu" } else { "terraform" }, ..History::new(resource, &steps) }
}

struct Dice {
    rng: Rng,
    settings: Vec<Setting>,
}

impl Dice {
    fn beginning(&mut self, resource: Resource) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.rng.u8(..5) == 0 {
            steps.push(Step::LetIn(self.pick(&[Other::FluxCli, Other::FluxBootstrap, Other::FluxBootstrap])));
            let adopts = resource == Resource::Bootstrap && self.rng.bool();
            steps.push(if adopts { Step::Edit(Setting::Adopt) } else { Step::Import });
        }
        // A drain is one setting of many, but it has the most to lose.
        if resource == Resource::Bootstrap && self.rng.u8(..4) == 0 {
            steps.extend([
                Step::Edit(Setting::Drain),
                Step::Commit(self.pick(&[Content::Protected, Content::Unpruned])),
            ]);
        }
        if self.rng.u8(..4) == 0 {
            steps.push(Step::Edit(Setting::Prerequisite));
            steps.extend(self.rng.bool().then_some(Step::Commit(Content::Network)));
        }
        // These two change how the later steps are judged, so they come early more often than the rest.
        match self.rng.u8(..8) {
            0 => steps.push(Step::Edit(Setting::Protected)),
            1 if resource == Resource::Bootstrap => {
                steps.extend([Step::Edit(Setting::Strict), Step::Prepare, Step::ByHand(Hand::LabelController)]);
            }
            _ => {}
        }
        steps.extend((0..self.rng.usize(..4)).map(|_| self.edit()));
        steps.push(Step::Apply);
        steps
    }

    /// Gives a few steps that belong together. Most changes are followed by a command, which is what is judged.
    fn episode(&mut self) -> Vec<Step> {
        let mut steps = match self.rng.u8(..100) {
            0..30 => (0..self.rng.usize(1..4)).map(|_| self.edit()).collect(),
            30..48 => vec![Step::ByHand(self.pick(&Hand::ALL))],
            48..56 => vec![Step::Commit(self.pick(&Content::ALL))],
            56..62 => return vec![self.edit(), Step::SavePlan, self.interlude(), Step::ApplySaved],
            62..68 => vec![self.pick(&[Step::RenameWithMoved, Step::RenameWithoutMoved])],
            68..73 => vec![Step::Import],
            73..77 => vec![Step::LoseState],
            77..82 => vec![Step::SwitchCluster],
            82..88 => {
                vec![Step::LetIn(self.pick(&[Other::FluxCli, Other::Operator, Other::SecondFlux, Other::SecondFlux]))]
            }
            88..93 => return vec![Step::Block(self.pick(&Obstacle::ALL)), self.edit(), self.command(), Step::Unblock],
            93..96 => vec![Step::Taint],
            _ => Vec::new(),
        };
        if self.rng.u8(..5) == 0 {
            return steps;
        }
        if self.rng.u8(..4) == 0 {
            let how = self.pick(&[How::Refusal, How::LostReply, How::Kill]);
            let most = self.pick(&[4, 12, 30]);
            steps.push(Step::StopNext(Stop { among: None, after: self.rng.usize(..most), how }));
        }
        steps.push(self.command());
        if self.rng.u8(..8) == 0 {
            steps.push(Step::Await(self.pick(&Awaited::ALL)));
        }
        steps
    }

    fn command(&mut self) -> Step {
        match self.rng.u8(..10) {
            0..7 => Step::Apply,
            7..9 => Step::Destroy,
            _ => Step::Replace,
        }
    }

    /// Gives what may happen between a plan and its apply.
    fn interlude(&mut self) -> Step {
        match self.rng.u8(..4) {
            0 => Step::SwitchCluster,
            1 => Step::Commit(self.pick(&Content::ALL)),
            _ => Step::ByHand(self.pick(&Hand::ALL)),
        }
    }

    fn edit(&mut self) -> Step {
        Step::Edit(self.settings[self.rng.usize(..self.settings.len())])
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }
}
