use std::iter::Peekable;
use std::vec::IntoIter;

use serde_json::Value;

use super::error::Fault;
use super::functions;
use super::lex::{Segment, Token};
use crate::limits::MAX_DEPTH;

pub(super) enum Node {
    Text(String),
    Print(Pipeline),
    Block { kind: Block, subject: Pipeline, body: Vec<Node>, otherwise: Vec<Node> },
    Break,
    Continue,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Block {
    If,
    With,
    Range,
}

pub(super) struct Pipeline {
    pub line: usize,
    /// The variables that receive the pipeline's value.
    pub variables: Vec<String>,
    /// Whether the variables are new (`:=`).
    pub declares: bool,
    /// Each command's value becomes the last argument of the next.
    pub commands: Vec<Vec<Term>>,
}

/// An operand, and the fields that are taken from it in turn.
pub(super) struct Term {
    pub operand: Operand,
    pub fields: Vec<String>,
}

pub(super) enum Operand {
    Literal(Value),
    Dot,
    Variable(String),
    Function(String),
    Group(Pipeline),
}

type Tokens = Peekable<IntoIter<Token>>;

pub(super) fn parse(name: &str, segments: Vec<Segment>) -> Result<Vec<(String, Vec<Node>)>, Fault> {
    let mut parser = Parser { segments: segments.into_iter(), defined: Vec::new() };
    match parser.nodes(0)? {
        (nodes, Terminator::Finish) => parser.defined.push((name.to_owned(), nodes)),
        (_, Terminator::End(line) | Terminator::Else(line, _)) => {
            return Err((line, "nothing is open here".into()));
        }
    }
    Ok(parser.defined)
}

struct Parser {
    segments: IntoIter<Segment>,
    defined: Vec<(String, Vec<Node>)>,
}

/// What ended a run of nodes.
enum Terminator {
    Finish,
    End(usize),
    Else(usize, Tokens),
}

impl Parser {
    fn nodes(&mut self, depth: usize) -> Result<(Vec<Node>, Terminator), Fault> {
        let mut nodes = Vec::new();
        while let Some(piece) = self.segments.next() {
            let (line, mut tokens) = match piece {
                Segment::Text(text) => {
                    nodes.push(Node::Text(text));
                    continue;
                }
                Segment::Action { line, tokens } => (line, tokens.into_iter().peekable()),
            };
            match keyword(&mut tokens) {
                Some("end") => return Ok((nodes, Terminator::End(line))),
                Some("else") => return Ok((nodes, Terminator::Else(line, tokens))),
                keyword => nodes.extend(self.action(keyword, line, tokens, depth)?),
            }
        }
        Ok((nodes, Terminator::Finish))
    }

    fn action(
        &mut self,
        keyword: Option<&str>,
        line: usize,
        mut tokens: Tokens,
        depth: usize,
    ) -> Result<Option<Node>, Fault> {
        if depth > MAX_DEPTH {
            return Err((line, "the template nests too deeply".into()));
        }
        let kind = match keyword {
            Some("if") => Block::If,
            Some("with") => Block::With,
            Some("range") => Block::Range,
            Some("break") => return Ok(Some(Node::Break)),
            Some("continue") => return Ok(Some(Node::Continue)),
            Some(keyword) => return self.named(keyword, line, tokens, depth),
            None => return Ok(Some(Node::Print(pipeline(line, &mut tokens, 0)?))),
        };
        let subject = pipeline(line, &mut tokens, 0)?;
        let (body, stop) = self.nodes(depth + 1)?;
        let otherwise = match stop {
            Terminator::End(_) => Vec::new(),
            Terminator::Else(line, mut tokens) => match self::keyword(&mut tokens) {
                None => self.until_end(line, depth)?,
                chained => self.action(chained, line, tokens, depth + 1)?.into_iter().collect(),
            },
            Terminator::Finish => return Err((line, UNCLOSED.into())),
        };
        Ok(Some(Node::Block { kind, subject, body, otherwise }))
    }

    /// `define`, `template`, or `block`, which is both. The call becomes one of `include`.
    fn named(
        &mut self,
        keyword: &str,
        line: usize,
        mut tokens: Tokens,
        depth: usize,
    ) -> Result<Option<Node>, Fault> {
        let Some(Token::Literal(Value::String(name))) = tokens.next() else {
            return Err((line, format!("`{keyword}` needs a name in quotes")));
        };
        if keyword != "template" {
            let body = self.until_end(line, depth)?;
            self.defined.push((name.clone(), body));
        }
        let argument = match tokens.peek() {
            Some(_) => Operand::Group(pipeline(line, &mut tokens, 0)?),
            None => Operand::Literal(Value::Null),
        };
        let call = [Operand::Function("include".into()), Operand::Literal(name.into()), argument];
        let commands = vec![call.map(|operand| Term { operand, fields: Vec::new() }).into()];
        let call = Pipeline { line, variables: Vec::new(), declares: false, commands };
        Ok((keyword != "define").then_some(Node::Print(call)))
    }

    fn until_end(&mut self, line: usize, depth: usize) -> Result<Vec<Node>, Fault> {
        match self.nodes(depth + 1)? {
            (nodes, Terminator::End(_)) => Ok(nodes),
            _ => Err((line, UNCLOSED.into())),
        }
    }
}

const UNCLOSED: &str = "this has no `{{ end }}`";

fn keyword(tokens: &mut Tokens) -> Option<&'static str> {
    const KEYWORDS: [&str; 10] =
        ["block", "break", "continue", "define", "else", "end", "if", "range", "template", "with"];
    KEYWORDS.into_iter().find(|it| tokens.next_if_eq(&Token::Word((*it).to_owned())).is_some())
}

/// Reads to the end of the action or, inside `depth` parentheses, to the closing one.
fn pipeline(line: usize, tokens: &mut Tokens, depth: usize) -> Result<Pipeline, Fault> {
    let mut pipeline =
        Pipeline { line, variables: Vec::new(), declares: false, commands: Vec::new() };
    let mut command: Vec<Term> = Vec::new();
    let fail = |reason: &str| Err((line, reason.to_owned()));
    loop {
        let operand = match tokens.next() {
            Some(Token::Literal(value)) => Operand::Literal(value),
            Some(Token::Dot) => Operand::Dot,
            Some(Token::Variable(name)) => Operand::Variable(name),
            Some(Token::Word(name)) if functions::exists(&name) => Operand::Function(name),
            Some(Token::Word(name)) => return fail(&format!("kelson has no function `{name}`")),
            Some(Token::Mark("(")) if depth < MAX_DEPTH => {
                Operand::Group(self::pipeline(line, tokens, depth + 1)?)
            }
            Some(Token::Field(name)) => {
                command.last_mut().ok_or((line, "a field of nothing".into()))?.fields.push(name);
                continue;
            }
            Some(Token::Mark(mark @ ("," | "=" | ":="))) => {
                let Some(Term { operand: Operand::Variable(name), .. }) = command.pop() else {
                    return fail(&format!("only a variable can come before `{mark}`"));
                };
                pipeline.variables.push(name);
                pipeline.declares = mark == ":=";
                continue;
            }
            _ if command.is_empty() => return fail("a value is missing"),
            Some(Token::Mark("|")) => {
                pipeline.commands.push(std::mem::take(&mut command));
                continue;
            }
            Some(Token::Mark(")")) if depth > 0 => break,
            None if depth == 0 => break,
            _ => return fail("the parentheses do not match"),
        };
        command.push(Term { operand, fields: Vec::new() });
    }
    pipeline.commands.push(command);
    Ok(pipeline)
}
