//! `rbac`: prints a role's grants. It needs no cluster.

use karmada_gateway_proto::v1::Role;
use model::labels::is_dns_label;

use crate::queries::roles::{Grant, Place, ScopedRole};

#[derive(clap::Args)]
pub struct RbacArgs {
    /// What they may do
    #[arg(long)]
    role: RoleName,

    /// The namespace that the role is limited to [default: the whole fleet]
    #[arg(long, short, value_parser = label)]
    namespace: Option<String>,

    /// A user who gets the role, with the issuer's prefix; repeat for more
    #[arg(long = "user", value_name = "USER", value_parser = subject)]
    users: Vec<String>,

    /// A group that gets the role; repeat for more
    #[arg(long = "group", value_name = "GROUP", value_parser = subject)]
    groups: Vec<String>,

    /// Where the output is to be applied. A role needs both
    #[arg(long = "for", value_name = "PLACE")]
    place: Place,

    /// The members that they may reach [default: all]
    #[arg(long, value_delimiter = ',', value_name = "LIST", value_parser = label)]
    clusters: Vec<String>,

    /// A further type that the role covers, such as widgets.example.com; repeat for more
    #[arg(long = "resource", value_name = "TYPE")]
    resources: Vec<String>,

    /// Keeps this grant apart from another of the same role and namespace, which it would replace
    #[arg(long, value_name = "NAME", value_parser = label)]
    team: Option<String>,

    /// Print the namespace too, for a cluster that lacks it
    #[arg(long, requires = "namespace")]
    create_namespace: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum RoleName {
    /// Reads all but Secrets' values
    Viewer,
    /// Also migrates, edits, pauses, rolls out, moves and rolls back
    Operator,
    /// Also joins, taints, drains and unjoins clusters
    Admin,
}

impl From<RoleName> for Role {
    fn from(name: RoleName) -> Self {
        match name {
            RoleName::Viewer => Self::Viewer,
            RoleName::Operator => Self::Operator,
            RoleName::Admin => Self::Admin,
        }
    }
}

/// An empty one, as from an unset variable, must not widen the grant to the whole fleet.
pub fn label(text: &str) -> Result<String, &'static str> {
    is_dns_label(text)
        .then(|| text.to_owned())
        .ok_or("it takes up to 63 lower-case letters, digits and hyphens")
}

fn subject(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.trim() == text && !text.contains(char::is_control);
    is_plain
        .then(|| text.to_owned())
        .ok_or("no token has a name that is empty, or begins or ends with a space")
}

pub fn run(args: RbacArgs) -> anyhow::Result<()> {
    let namespace = args.namespace.unwrap_or_default();
    let grant = Grant {
        role: ScopedRole::new(args.role.into(), &namespace, &args.resources)?,
        users: args.users,
        groups: args.groups,
        clusters: args.clusters,
        team: args.team,
        creates_namespace: args.create_namespace,
    };
    super::print(grant.yaml(args.place)?.trim_end())
}
