//! Cuts a template into text and actions, and each action into tokens.

use serde_json::Value;

use super::error::Fault;

pub(super) enum Segment {
    Text(String),
    Action { line: usize, tokens: Vec<Token> },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    /// A keyword or a function's name.
    Word(String),
    Literal(Value),
    /// `$name`, with its dollar.
    Variable(String),
    Dot,
    /// `.name`, of whatever comes straight before it.
    Field(String),
    /// `(`, `)`, `|`, `,`, `=` or `:=`.
    Mark(&'static str),
}

pub(super) fn segments(text: &str) -> Result<Vec<Segment>, Fault> {
    let (mut segments, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some((before, inside)) = rest.split_once("{{") {
        line += before.matches('\n').count();
        let trimmed = inside.strip_prefix('-').filter(|it| it.starts_with(char::is_whitespace));
        segments
            .push(Segment::Text(if trimmed.is_some() { before.trim_end() } else { before }.into()));
        let tokens;
        (tokens, rest) = action(trimmed.unwrap_or(inside)).map_err(|reason| (line, reason))?;
        segments.extend(tokens.map(|tokens| Segment::Action { line, tokens }));
        line += inside[..inside.len() - rest.len()].matches('\n').count();
    }
    segments.push(Segment::Text(rest.into()));
    Ok(segments)
}

/// The tokens up to `}}`, or none for a comment, and the text after that.
fn action(text: &str) -> Result<(Option<Vec<Token>>, &str), String> {
    let comment = text.trim_start().strip_prefix("/*");
    let mut rest = match comment {
        Some(comment) => comment.split_once("*/").ok_or("unclosed comment")?.1,
        None => text,
    };
    let mut tokens = Vec::new();
    loop {
        let follows_operand = !rest.starts_with(char::is_whitespace)
            && matches!(
                tokens.last(),
                Some(Token::Field(_) | Token::Variable(_) | Token::Mark(")"))
            );
        rest = rest.trim_start();
        if let Some(after) =
            rest.strip_prefix("}}").or(rest.strip_prefix("-}}").map(str::trim_start))
        {
            return Ok((comment.is_none().then_some(tokens), after));
        }
        let (token, length) = token(rest)?;
        if matches!(token, Token::Field(_)) && !follows_operand {
            tokens.push(Token::Dot);
        }
        tokens.push(token);
        rest = &rest[length..];
    }
}

fn token(text: &str) -> Result<(Token, usize), String> {
    let run = |from: usize, others: &str| {
        let ends = |c: char| !c.is_alphanumeric() && !others.contains(c);
        &text[..text[from..].find(ends).map_or(text.len(), |length| from + length)]
    };
    if let Some(mark) = [":=", "(", ")", "|", ",", "="].into_iter().find(|it| text.starts_with(it))
    {
        return Ok((Token::Mark(mark), mark.len()));
    }
    let (token, written) = match text.chars().next().ok_or("unclosed action: `}}` is missing")? {
        '"' => {
            let mut strings = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            let string = strings.next().and_then(Result::ok).ok_or("malformed quoted string")?;
            (Token::Literal(string), &text[..strings.byte_offset()])
        }
        '`' => {
            let (raw, _) = text[1..].split_once('`').ok_or("unclosed raw string")?;
            (Token::Literal(raw.into()), &text[..raw.len() + 2])
        }
        '$' => (Token::Variable(run(1, "_").into()), run(1, "_")),
        '.' if run(1, "_") == "." => (Token::Dot, "."),
        '.' => (Token::Field(run(1, "_")[1..].into()), run(1, "_")),
        '-' | '0'..='9' => {
            let digits = run(1, ".");
            let number = digits.parse().map_err(|_| format!("`{digits}` is not a number"))?;
            (Token::Literal(Value::Number(number)), digits)
        }
        first if first.is_alphabetic() => match run(0, "_") {
            word @ ("true" | "false") => (Token::Literal((word == "true").into()), word),
            word @ "nil" => (Token::Literal(Value::Null), word),
            word => (Token::Word(word.into()), word),
        },
        other => return Err(format!("unexpected {other:?} in an action")),
    };
    Ok((token, written.len()))
}
