//! Random ways to split a repository: operators, their objects and their CRDs, dealt among Kustomizations and HelmReleases.

use fastrand::Rng;
use serde_json::{Value, json};

use super::parts::{self, OPERATORS};
use crate::{
    fixtures::{deployment, namespace, protected},
    key_of, text,
};

/// The root deploys the folder of this name.
pub const ROOT: &str = "apps";

pub struct Layout {
    /// The first is the root, and each other comes after its parent.
    pub deployers: Vec<Deployer>,
    /// These are made beside Flux.
    pub by_hand: Vec<Value>,
    pub deletes_claims: bool,
    /// Something that costs money has a cause to stay, and so may keep more.
    is_tangled: bool,
}

pub struct Deployer {
    pub name: String,
    pub is_release: bool,
    parent: usize,
    depends_on: Option<usize>,
    objects: Vec<Value>,
}

impl Layout {
    pub fn random(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut layout = Self {
            deployers: deployers(&mut random),
            by_hand: Vec::new(),
            deletes_claims: random.bool(),
            is_tangled: false,
        };
        let mut groups = vec![vec![namespace(OPERATORS)], vec![namespace("shop")]];
        let has_nodes = random.u8(..4) == 0;
        let (mut has_pinned_administrator, mut has_pinned_driver, mut has_unnamed_nodes) = (false, false, false);
        for (name, _) in parts::OPERATED.iter().filter(|(name, _)| *name != "queues" && (has_nodes || *name != "nodes"))
        {
            // An operator of a load balancer is there for the Gateways too.
            if matches!(*name, "balancer" | "disks" | "nodes") || random.bool() {
                let is_administrator = random.u8(..5) == 0;
                let mut own =
                    if is_administrator { parts::administrator(OPERATORS, name) } else { parts::operator(name) };
                if has_nodes && random.u8(..4) == 0 {
                    parts::pin(&mut own[0], "pool");
                    layout.is_tangled |= *name == "nodes";
                    has_pinned_administrator |= is_administrator;
                    has_pinned_driver |= *name == "disks";
                }
                has_unnamed_nodes |= *name == "nodes" && is_administrator;
                groups.extend([own, parts::crds(name)]);
                groups.extend(layout.consumers(name, &mut random));
            }
        }
        groups.extend(bystanders(&mut random));
        for group in groups {
            layout.deal(group, &mut random);
        }
        // If no role names the nodes' kinds, any administrator may be their operator. That may be one which runs on them,
        // or the console, whose volume can be released only after it and by a driver that runs on them.
        let has_console = layout.keys().iter().any(|key| key.ends_with("/console"));
        layout.is_tangled |= has_unnamed_nodes && (has_pinned_administrator || (has_pinned_driver && has_console));
        layout
    }

    /// Gives each folder with its objects, in an order in which they can be applied. `declare` makes a deployer's object.
    /// A dependency at random could keep a CRD from ever being applied, so those are for a second commit.
    pub fn folders(
        &self,
        has_dependencies: bool,
        declare: impl Fn(&Deployer) -> Value,
    ) -> Vec<(&Deployer, Vec<Value>)> {
        let mut folders: Vec<_> = self.deployers.iter().map(|deployer| (deployer, Vec::new())).collect();
        for deployer in &self.deployers[1..] {
            let mut object = declare(deployer);
            if let Some(dependency) = deployer.depends_on.filter(|_| has_dependencies) {
                object["spec"]["dependsOn"] = json!([{ "name": self.deployers[dependency].name }]);
            }
            folders[deployer.parent].1.push(object);
        }
        for (deployer, objects) in &mut folders {
            let mut own = deployer.objects.clone();
            own.sort_by_key(|it| (text(&it["apiVersion"]).contains(".example/"), it["kind"] == "Queue"));
            objects.extend(own);
        }
        folders
    }

    /// Gives the key of every object but the deployers.
    pub fn keys(&self) -> Vec<String> {
        self.deployers.iter().flat_map(|it| &it.objects).map(key_of).collect()
    }

    /// Whether anything in the layout could be a cause for an object that costs money to stay.
    pub fn may_keep(&self, key: &str) -> bool {
        let leaves_a_claim = !self.deletes_claims && self.keys().contains(&"StatefulSet/default/store".to_owned());
        // The claim keeps its driver and whoever may be that, and those keep their nodes and their own claims.
        let is_simple = !self.keys().iter().any(|key| key.starts_with("NodePool/") || key.contains("/console"));
        self.is_tangled || (leaves_a_claim && (!is_simple || key == "PersistentVolume/data-store-0"))
    }

    fn consumers(&mut self, operator: &str, random: &mut Rng) -> Vec<Vec<Value>> {
        let mut place = || if random.bool() { "shop" } else { "default" };
        let mut groups = match operator {
            "balancer" => vec![vec![parts::load_balancer(place(), "front")]],
            "disks" => {
                let (home, claim) = (place(), "uploads");
                let mut workload = deployment(home, "web");
                parts::mount(&mut workload, claim);
                vec![vec![parts::claim(home, claim), workload], vec![parts::stateful_set(place(), "store")]]
            }
            "databases" => vec![parts::database(place(), "orders").into()],
            "gateways" => vec![vec![parts::custom(&format!("Gateway/{}/edge", place()), json!({}))]],
            "packages" => vec![
                vec![parts::custom("Package/queues", json!({}))],
                vec![parts::custom(&format!("Queue/{}/jobs", place()), json!({}))],
            ],
            _ => vec![vec![parts::custom("NodePool/pool", json!({}))]],
        };
        match random.u8(..24) {
            0 => groups[0][0] = protected(groups[0][0].take()),
            1 => self.by_hand.extend(groups.pop().unwrap()),
            _ => return groups,
        }
        self.is_tangled = true;
        groups
    }

    /// A group mostly goes to one deployer, and is sometimes scattered.
    fn deal(&mut self, group: Vec<Value>, random: &mut Rng) {
        let (is_scattered, mut to) = (random.u8(..4) == 0, random.usize(..self.deployers.len()));
        for object in group {
            if is_scattered {
                to = random.usize(..self.deployers.len());
            }
            self.deployers[to].objects.push(object);
        }
    }
}

fn deployers(random: &mut Rng) -> Vec<Deployer> {
    let root = Deployer { name: ROOT.into(), is_release: false, parent: 0, depends_on: None, objects: Vec::new() };
    let mut all = vec![root];
    for number in 1..random.usize(1..7) {
        let is_release = random.u8(..3) == 0;
        let parent = random.choice(Vec::from_iter((0..number).filter(|it| !all[*it].is_release))).unwrap();
        let alike = (1..number).filter(|it| all[*it].is_release == is_release);
        let depends_on = random.choice(Vec::from_iter(alike)).filter(|_| random.u8(..3) == 0);
        // An empty folder could not be committed.
        let objects = vec![crate::fixtures::config_map("default", &format!("of-part-{number}"))];
        all.push(Deployer { name: format!("part-{number}"), is_release, parent, depends_on, objects });
    }
    all
}

/// These release nothing. Some look as if they might, and the others are needed by all.
fn bystanders(random: &mut Rng) -> Vec<Vec<Value>> {
    let mut console = parts::administrator("default", "console");
    parts::mount(&mut console[0], "console");
    console.push(parts::claim("default", "console"));
    let rule =
        json!({ "apiGroups": ["", "databases.example"], "resources": ["services", "databases"], "verbs": ["patch"] });
    let all = [console, parts::with_rights("shop", "backup", rule), vec![parts::network()], parts::guard().into()];
    all.into_iter().filter(|_| random.u8(..3) == 0).collect()
}
