//! Draws the network and the boot paths as SVG.
//!
//! Columns follow a packet: the instance groups, their subnets, and each gateway after that.

use std::collections::BTreeMap;

use itertools::Itertools;
use kelson_model::Model;

use crate::network::{Hop, PlannedIds};
use crate::report::{Evaluation, Report, Verdict};

const BOX: (usize, usize) = (256, 46);
const STEP: (usize, usize) = (346, 66);
const MARGIN: usize = 24;
const HEADER: usize = 64;
const LINE: usize = 32;

const STYLE: &str = "text{font:13px sans-serif;fill:#1f2328}.small{font-size:11px;fill:#59636e}.title{font-size:16px;font-weight:bold}\
    rect{fill:#f6f8fa;stroke:#8c959f}.page{fill:#fff;stroke:none}path{fill:none;stroke:#8c959f;stroke-width:1.5}\
    .unknown rect,path.unknown{stroke:#bf8700;stroke-dasharray:5 3}.unknown rect{fill:#fff8c5}\
    .fails rect,path.fails{stroke:#cf222e;stroke-width:2.5}.fails rect{fill:#ffebe9}text.fails{fill:#cf222e}";

struct Vertex {
    id: String,
    title: String,
    detail: String,
    column: usize,
    verdict: Verdict,
}

#[derive(Default)]
struct Graph {
    vertices: Vec<Vertex>,
    /// The worst verdict of the needs that pass between two vertices.
    edges: BTreeMap<(usize, usize), Verdict>,
}

/// The picture of `report`, which is about `model`. A path that fails is red.
pub fn graph(model: &Model, report: &Report) -> String {
    let mut graph = Graph::default();
    for need in &report.needs {
        graph.add(model, &report.planned, need);
    }
    let failures = report.needs.iter().filter(|need| need.verdict == Verdict::Fails);
    let failures = failures
        .unique_by(|need| &need.why)
        .map(|need| format!("{} ({}): {}", need.subject, need.step, need.why));
    graph.render(&model.cluster.name, &failures.collect_vec())
}

impl Graph {
    fn vertex(
        &mut self,
        id: &str,
        column: usize,
        describe: impl FnOnce() -> (String, String),
    ) -> usize {
        self.vertices.iter().position(|vertex| vertex.id == id).unwrap_or_else(|| {
            let (title, detail) = describe();
            self.vertices.push(Vertex {
                id: id.to_owned(),
                title,
                detail,
                column,
                verdict: Verdict::Holds,
            });
            self.vertices.len() - 1
        })
    }

    fn add(&mut self, model: &Model, planned: &PlannedIds, need: &Evaluation) {
        let group = model.cluster.group(&need.subject);
        if group.is_none() && need.path.is_empty() {
            return;
        }
        let detail = group.map(|it| {
            format!(
                "{}, {} to {} × {}",
                it.role, it.min_size, it.max_size, it.machine.instance_type
            )
        });
        let subject =
            self.vertex(&need.subject, 0, || (need.subject.clone(), detail.unwrap_or_default()));
        self.mark(subject, need.verdict);

        // Clients come in by the gateway that machines go out by; it is drawn once, on the right.
        let hops = need.path.iter().skip_while(|id| planned.hop(id) != Hop::Subnet);
        let mut from = subject;
        for id in hops {
            let column = match planned.hop(id) {
                Hop::Subnet => 1,
                Hop::InternetGateway => 3,
                _ => 2,
            };
            let to = self.vertex(id, column, || describe(model, planned, id));
            let edge = self.edges.entry((from, to)).or_insert(need.verdict);
            *edge = need.verdict.max(*edge);
            from = to;
        }
        self.mark(from, need.verdict);
    }

    fn mark(&mut self, vertex: usize, verdict: Verdict) {
        self.vertices[vertex].verdict = verdict.max(self.vertices[vertex].verdict);
    }

    fn corner(&self, vertex: usize) -> (usize, usize) {
        let column = self.vertices[vertex].column;
        let row = self.vertices[..vertex].iter().filter(|other| other.column == column).count();
        (MARGIN + column * STEP.0, HEADER + row * STEP.1)
    }

    fn edge(&self, (from, to): (usize, usize), verdict: Verdict) -> String {
        let ((x1, y1), (x2, y2)) = (self.corner(from), self.corner(to));
        let (x1, y1, y2) = (x1 + BOX.0, y1 + BOX.1 / 2, y2 + BOX.1 / 2);
        let curve = if x2 > x1 {
            let middle = x1.midpoint(x2);
            format!("{middle} {y1} {middle} {y2} {x2} {y2}")
        } else {
            // Between two subnets: out to the right, and back.
            let bulge = x1 + 20 + y1.abs_diff(y2) / 8;
            format!("{bulge} {y1} {bulge} {y2} {} {y2}", x2 + BOX.0)
        };
        format!(r#"<path class="{verdict}" d="M{x1} {y1}C{curve}"/>"#)
    }

    fn boxed(&self, index: usize) -> String {
        let (Vertex { id, title, detail, verdict, .. }, (x, y)) =
            (&self.vertices[index], self.corner(index));
        let ((width, height), [id, title, detail]) =
            (BOX, [id.clone(), cut(title, LINE), cut(detail, LINE + 6)].map(|text| escape(&text)));
        format!(
            r#"<g class="{verdict}" transform="translate({x} {y})"><title>{id}</title><rect width="{width}" height="{height}" rx="6"/><text x="10" y="19">{title}</text><text class="small" x="10" y="36">{detail}</text></g>"#
        )
    }

    fn render(&self, cluster: &str, failures: &[String]) -> String {
        let bottom = (0..self.vertices.len())
            .map(|vertex| self.corner(vertex).1 + STEP.1)
            .max()
            .unwrap_or(HEADER);
        let width = 2 * MARGIN + 3 * STEP.0 + BOX.0;
        let notes = failures.iter().flat_map(|text| wrap(text, width / 8)).collect_vec();
        let height = bottom + 18 * notes.len() + MARGIN;

        let mut parts = vec![
            format!(
                r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" height="{height}"><style>{STYLE}</style>"#
            ),
            format!(r#"<rect class="page" width="{width}" height="{height}"/>"#),
            format!(r#"<text class="title" x="{MARGIN}" y="28">{}</text>"#, escape(cluster)),
            format!(
                r#"<text class="small" x="{MARGIN}" y="46">Grey paths hold, dashed ones are unknown, red ones fail.</text>"#
            ),
        ];
        // The worst are drawn last, on top.
        parts.extend(
            self.edges
                .iter()
                .sorted_by_key(|(_, verdict)| **verdict)
                .map(|(ends, verdict)| self.edge(*ends, *verdict)),
        );
        parts.extend((0..self.vertices.len()).map(|vertex| self.boxed(vertex)));
        parts.extend((0..).zip(&notes).map(|(line, text)| {
            format!(
                r#"<text class="fails" x="{MARGIN}" y="{}">{}</text>"#,
                bottom + 12 + 18 * line,
                escape(text)
            )
        }));
        parts.join("\n") + "\n</svg>\n"
    }
}

/// The title and the detail of the box for a subnet or a gateway.
fn describe(model: &Model, planned: &PlannedIds, id: &str) -> (String, String) {
    let key = planned.key(id);
    let is_it = |subnet: &&kelson_manifest::Subnet| {
        let reference = model.subnets.get(subnet.name.as_str());
        reference.is_some_and(|it| it.as_str() == id || key.is_some() && it.key().as_ref() == key)
    };
    if let Some(subnet) = model.cluster.network.subnets.iter().find(is_it) {
        let range = subnet.cidr().map_or_else(|| id.to_owned(), |range| range.to_string());
        return (format!("subnet {}", subnet.name), format!("{}, {range}", subnet.zone));
    }
    let detail = key.map_or_else(|| id.to_owned(), |key| format!("new: {}", key.name));
    (planned.hop(id).to_string(), detail)
}

fn cut(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        text.to_owned()
    } else {
        text.chars().take(most - 1).chain(['…']).collect()
    }
}

fn wrap(text: &str, most: usize) -> Vec<String> {
    let words = text.split(' ').map(str::to_owned);
    words
        .coalesce(|line, word| {
            if line.len() + word.len() < most {
                Ok(format!("{line} {word}"))
            } else {
                Err((line, word))
            }
        })
        .collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(char::is_control, " ")
}
