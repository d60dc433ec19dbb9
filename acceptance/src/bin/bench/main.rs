//! Us, the Flux CLI and, if `FLUX_OFFICIAL_PROVIDER` names its binary, the official provider. Linux only.
//!
//! `bench [RUNS] [WORK[@MILLISECONDS]...]`, where a work is `install`, `plan`, `fleet`, `gate`, a number of finalized
//! objects to destroy, or `documents=`, `secrets=` or `drain=` with a size. The milliseconds are the round trip to the
//! cluster. `FLUX_ALONE` leaves the others out. It fails if the provider misses a target.

mod arena;
mod relay;
mod targets;
mod works;

use std::{env, process::ExitCode, time::Duration};

use arena::{Arena, Sample, Usage};

const USUAL: [&str; 13] = [
    "install@80",
    "500@80",
    "5000",
    "50000",
    "plan@80",
    "fleet@80",
    "gate",
    "documents=200",
    "documents=2000",
    "secrets=20",
    "secrets=200",
    "drain=300",
    "drain=15000",
];
/// The CLI's own limit on requests makes more than this take many minutes.
const MOST_FOR_THE_CLI: usize = 5_000;
/// The official provider's limit is lower still, and it would reach its timeout.
const MOST_FOR_THE_OFFICIAL: usize = 1_000;
/// A run that takes longer than this is not repeated.
const LONGEST_REPEATED_SECONDS: f64 = 40.0;

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Provider,
    FluxCli,
    Official,
}

#[derive(Clone, Copy)]
enum Work {
    Install,
    Destroy(usize),
    Plan,
    Fleet,
    Gate,
    Documents(usize),
    Secrets(usize),
    Drain(usize),
}

impl Work {
    fn parse(name: &str) -> Self {
        let size = |text: &str| text.parse().unwrap_or_else(|_| panic!("{name} is no work; there are {USUAL:?}"));
        match name.split_once('=').unwrap_or((name, "")) {
            ("install", _) => Self::Install,
            ("plan", _) => Self::Plan,
            ("fleet", _) => Self::Fleet,
            ("gate", _) => Self::Gate,
            ("documents", number) => Self::Documents(size(number)),
            ("secrets", number) => Self::Secrets(size(number)),
            ("drain", number) => Self::Drain(size(number)),
            (number, _) => Self::Destroy(size(number)),
        }
    }

    fn title(self) -> String {
        match self {
            Self::Install => "Install".into(),
            Self::Destroy(objects) => format!("Destroy, {objects} objects"),
            Self::Plan => "Plan with no changes".into(),
            Self::Fleet => format!("Plan for {} installations", works::FLEET),
            Self::Gate => format!("Gate over {} Kustomizations", works::GATED),
            Self::Documents(documents) => format!("Destroy, {documents} documents of `manifests`"),
            Self::Secrets(secrets) => format!("Create, {secrets} Secrets"),
            Self::Drain(objects) => format!("Drain, {objects} objects"),
        }
    }

    fn is_for(self, who: Contender) -> bool {
        match (who, self) {
            (Contender::Provider, _) => true,
            _ if env::var_os("FLUX_ALONE").is_some() => false,
            (Contender::Official, _) if env::var_os("FLUX_OFFICIAL_PROVIDER").is_none() => false,
            (_, Self::Install) | (Contender::Official, Self::Plan) => true,
            (Contender::FluxCli, Self::Destroy(objects)) => objects <= MOST_FOR_THE_CLI,
            (Contender::FluxCli, Self::Drain(_)) => acceptance::tools::real_controllers().is_some(),
            (Contender::Official, Self::Destroy(objects)) => objects <= MOST_FOR_THE_OFFICIAL,
            _ => false,
        }
    }

    /// A plan changes nothing, so all its runs share one arena.
    fn run(self, arena: &Arena, who: Contender, runs: usize) -> Vec<Sample> {
        match self {
            Self::Install => vec![works::install(arena, who)],
            Self::Destroy(objects) => vec![works::destroy(arena, who, objects)],
            Self::Plan => works::plan(arena, who, runs),
            Self::Fleet => works::plan_fleet(arena, runs),
            Self::Gate => vec![works::gate(arena)],
            Self::Documents(documents) => vec![works::destroy_documents(arena, documents)],
            Self::Secrets(secrets) => vec![works::create_with_secrets(arena, secrets)],
            Self::Drain(objects) => vec![works::drain(arena, who, objects)],
        }
    }
}

fn main() -> ExitCode {
    let mut arguments = env::args().skip(1);
    let runs: usize = arguments.next().map_or(3, |runs| runs.parse().expect("RUNS is a number"));
    let chosen: Vec<_> = arguments.collect();
    println!("| Work | Round trip | Provider | Flux CLI | Official provider | CPU | Peak MB | Requests | kB read |");
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut misses = Vec::new();
    for argument in if chosen.is_empty() { USUAL.map(String::from).to_vec() } else { chosen } {
        let (name, milliseconds) = argument.split_once('@').unwrap_or((&argument, "0"));
        let round_trip = Duration::from_millis(milliseconds.parse().expect("a round trip is a number"));
        let work = Work::parse(name);
        let samples = take_turns(work, round_trip, runs);
        print_row(work, round_trip, &samples);
        let cli = (!samples[1].is_empty()).then(|| median(&samples[1]));
        misses.extend(targets::missed(work, round_trip, median(&samples[0]), cli));
    }
    misses.iter().for_each(|miss| eprintln!("{miss}"));
    if misses.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Gives the samples of each contender, in the order of the table's columns.
fn take_turns(work: Work, round_trip: Duration, runs: usize) -> [Vec<Sample>; 3] {
    let mut all: [Vec<Sample>; 3] = Default::default();
    for _ in 0..runs {
        for (who, samples) in [Contender::Provider, Contender::FluxCli, Contender::Official].into_iter().zip(&mut all) {
            let is_done = samples.len() >= runs || samples.iter().any(|it| it.seconds > LONGEST_REPEATED_SECONDS);
            if work.is_for(who) && !is_done {
                samples.extend(work.run(&Arena::new(round_trip), who, runs));
            }
        }
    }
    all
}

fn print_row(work: Work, round_trip: Duration, [ours, cli, official]: &[Vec<Sample>; 3]) {
    let Sample { seconds, usage: Usage { megabytes, cpu_seconds }, requests, kilobytes_read } = median(ours);
    let [cli, official] = [cli, official].map(|samples| match median(samples).seconds {
        _ if samples.is_empty() => String::new(),
        theirs => format!("{theirs:.1} s, {:.1} times ours", theirs / seconds),
    });
    let read = if round_trip.is_zero() { String::new() } else { format!("{kilobytes_read:.0}") };
    let (title, away) = (work.title(), round_trip.as_millis());
    println!(
        "| {title} | {away} ms | {seconds:.2} s | {cli} | {official} | {cpu_seconds:.2} s | {megabytes:.0} | {requests:.0} | {read} |"
    );
}

fn median(samples: &[Sample]) -> Sample {
    let of = |pick: fn(&Sample) -> f64| {
        let mut values: Vec<_> = samples.iter().map(pick).collect();
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or_default()
    };
    Sample {
        seconds: of(|it| it.seconds),
        usage: Usage { megabytes: of(|it| it.usage.megabytes), cpu_seconds: of(|it| it.usage.cpu_seconds) },
        requests: of(|it| it.requests),
        kilobytes_read: of(|it| it.kilobytes_read),
    }
}
