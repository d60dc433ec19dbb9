//! The identities of the resources that can be imported.

use crate::terraform::IdentityPart;

const CLUSTER: IdentityPart = IdentityPart {
    name: "cluster",
    description: "Name a key of the provider's `clusters`. Without it, the provider's `kubernetes` is used.",
    is_required: false,
};

pub(super) const OF_INSTALLATION: &[IdentityPart] = &[
    CLUSTER,
    IdentityPart { name: "namespace", description: "Flux's controllers run in this namespace.", is_required: true },
];

pub(super) const OF_DEPLOY_KEY: &[IdentityPart] = &[
    CLUSTER,
    IdentityPart { name: "namespace", description: "The key's Secret is in this namespace.", is_required: true },
    IdentityPart { name: "name", description: "The key's Secret has this name.", is_required: true },
];
