//! A manifest and an account, and assertions on what the check makes of them.

use itertools::Itertools;
use kelson_check::{Report, Rights};
use kelson_iam::policy::Grant;
use kelson_manifest::testing::{cluster, edit};
use kelson_manifest::{Code, Severity};
use kelson_model::survey::{Acl, AclRule, Route, Seen, Subnet, Survey, Vpc};
use kelson_model::{Account, Attr, Attrs, Inputs, Inventory, KindId, Model};

use crate::account::{self, found};

#[derive(Clone)]
pub(crate) struct Case {
    text: String,
    survey: Survey,
    inventory: Inventory,
    /// What AWS says of every image; `None` if it has none.
    image: Option<Attrs>,
    pub(crate) plan: Vec<Grant>,
    pub(crate) all: Vec<Grant>,
    pub(crate) fips: bool,
    pub(crate) terraform: bool,
}

impl Case {
    /// A private cluster in the sound account's VPC.
    pub(crate) fn existing() -> Self {
        Self::of(include_str!("existing.yaml"))
    }

    /// Three zones in a VPC that is still to be made.
    pub(crate) fn fresh() -> Self {
        Self::of(kelson_manifest::testing::PRIVATE_HA)
    }

    pub(crate) fn of(text: &str) -> Self {
        let cluster = cluster(text);
        let mut survey = account::sound(&cluster.region);
        if matches!(cluster.network.vpc, kelson_manifest::Vpc::Owned { .. }) {
            survey.vpc = Seen::Absent;
        }
        let image =
            [(Attr::Id, "ami-1"), (Attr::RootDeviceName, "/dev/sda1"), (Attr::RootSize, "8")];
        let image = Some(image.map(|(attr, value)| (attr, value.to_owned())).into());
        Self {
            text: text.into(),
            survey,
            inventory: Inventory::default(),
            image,
            plan: vec![],
            all: vec![],
            fips: false,
            terraform: false,
        }
    }

    pub(crate) fn set(self, change: &str) -> Self {
        Self { text: edit(&self.text, &[change]), ..self }
    }

    pub(crate) fn replace(self, from: &str, to: &str) -> Self {
        assert!(self.text.contains(from), "{from}");
        Self { text: self.text.replace(from, to), ..self }
    }

    pub(crate) fn with_document(self, document: &str) -> Self {
        Self { text: format!("{}\n---\n{document}\n", self.text), ..self }
    }

    pub(crate) fn survey(mut self, change: impl FnOnce(&mut Survey)) -> Self {
        change(&mut self.survey);
        self
    }

    pub(crate) fn inventory(mut self, change: impl FnOnce(&mut Inventory)) -> Self {
        change(&mut self.inventory);
        self
    }

    pub(crate) fn image(mut self, change: impl FnOnce(&mut Option<Attrs>)) -> Self {
        change(&mut self.image);
        self
    }

    pub(crate) fn vpc(self, change: impl FnOnce(&mut Vpc)) -> Self {
        self.survey(|survey| change(found(&mut survey.vpc)))
    }

    pub(crate) fn subnet(self, id: &str, change: impl Fn(&mut Subnet)) -> Self {
        self.vpc(|vpc| {
            found(&mut vpc.subnets).iter_mut().filter(|subnet| subnet.id == id).for_each(change);
        })
    }

    /// Replaces the routes of a table, but for the local one.
    pub(crate) fn routes(self, table: &str, routes: &[Route]) -> Self {
        self.vpc(|vpc| {
            let table =
                found(&mut vpc.route_tables).iter_mut().find(|it| it.id == table).expect("a table");
            table.routes.splice(1.., routes.iter().cloned());
        })
    }

    /// Gives a subnet the ACL `acl-1`.
    pub(crate) fn acl(self, subnet: &str, inbound: &[AclRule], outbound: &[AclRule]) -> Self {
        let (inbound, outbound) = (inbound.to_vec(), outbound.to_vec());
        let acl = Acl {
            id: "acl-1".into(),
            default: false,
            subnets: vec![subnet.into()],
            inbound,
            outbound,
        };
        self.vpc(|vpc| found(&mut vpc.acls).push(acl))
    }

    pub(crate) fn model(&self) -> Model {
        let cluster = cluster(&self.text);
        let inputs = Inputs { fips: self.fips, ..Inputs::bare(&cluster, "state") };
        kelson_model::build(&cluster, &inputs).expect("a model")
    }

    pub(crate) fn report(&self) -> Report {
        let (model, mut inventory) = (self.model(), self.inventory.clone());
        let gateway = self.survey.vpc.found().and_then(|vpc| vpc.internet_gateway.found());
        for key in model.lookups.keys() {
            let answer = match key.kind {
                KindId::Image => self.image.clone(),
                KindId::AttachedGateway => gateway.map(|id| [(Attr::Id, id.clone())].into()),
                KindId::Caller => Some([(Attr::AccountId, account::ACCOUNT.to_owned())].into()),
                _ => continue,
            };
            match answer {
                Some(attrs) => inventory.answers.insert(key.clone(), attrs),
                None => drop(inventory.unanswered.insert(key.clone(), "there is none".into())),
            }
        }
        let account = Account { inventory, survey: self.survey.clone() };
        let check =
            if self.terraform { kelson_check::check_for_terraform } else { kelson_check::check };
        let plan = kelson_model::diff(&model, &account.inventory);
        check(&model, &account, &plan, Rights { plan: &self.plan, all: &self.all })
    }

    /// There is neither an error nor a warning.
    #[track_caller]
    pub(crate) fn is_clean(&self) {
        let report = self.report();
        assert!(!report.has(Severity::Warning), "{}", report.findings.iter().join("\n"));
    }

    /// There is an error of this kind, and it has each of `words` in its message or its hint.
    #[track_caller]
    pub(crate) fn fails(&self, code: Code, words: &[&str]) {
        says(&self.report(), Severity::Error, code, words);
    }

    /// There is such a warning, and no error.
    #[track_caller]
    pub(crate) fn warns(&self, code: Code, words: &[&str]) {
        let report = self.report();
        says(&report, Severity::Warning, code, words);
        assert!(!report.has(Severity::Error), "{}", report.findings.iter().join("\n"));
    }
}

#[track_caller]
pub(crate) fn says(report: &Report, severity: Severity, code: Code, words: &[&str]) {
    let mut alike = report
        .findings
        .iter()
        .filter(|finding| (finding.severity, finding.code) == (severity, code));
    let said =
        report.findings.iter().filter(|finding| finding.severity < Severity::Note).join("\n");
    let found = alike.any(|finding| words.iter().all(|word| finding.to_string().contains(word)));
    assert!(found, "no {severity}[{code}] with {words:?} in:\n{said}");
}
