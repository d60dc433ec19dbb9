//! The YAML parser's events, with limits on what the parser spends before it gives one.

use std::{cell::Cell, rc::Rc};

use saphyr_parser::{Event, Parser, ScanError, Span};

/// The parser holds every token between a pair of brackets until it knows whether the pair is a key. Each mark of
/// punctuation makes a few tokens at most.
pub(super) const MOST_MARKS_AHEAD: usize = 1_000_000;
/// The parser copies the prefix that a `%TAG` directive declares into each tag that uses it.
const LONGEST_TAG_PREFIX: usize = 256;

/// An event or a problem, and the line that it is on.
pub(super) struct Step<'a> {
    pub line: usize,
    pub event: Result<Event<'a>, String>,
}

pub(super) type Events<'a> = Box<dyn Iterator<Item = Step<'a>> + 'a>;

pub(super) fn read(text: &str) -> Events<'_> {
    // Nearly every text has too few marks to need the metered reading, which goes one character at a time.
    if text.len() > MOST_MARKS_AHEAD && text.matches(is_mark).count() > MOST_MARKS_AHEAD {
        return metered(text, MOST_MARKS_AHEAD);
    }
    Box::new(Parser::new_from_str(text).map(step))
}

/// Cuts the text off once the parser has read more than `most_marks` without giving an event.
pub(super) fn metered(text: &str, most_marks: usize) -> Events<'_> {
    let marks = Rc::new(Cell::new(0));
    let counter = Rc::clone(&marks);
    let characters = text.chars().take_while(move |character| {
        counter.set(counter.get() + usize::from(is_mark(*character)));
        counter.get() <= most_marks
    });
    Box::new(Parser::new_from_iter(characters).map(step).map(move |step| {
        if marks.take() <= most_marks {
            return step;
        }
        let problem = format!("one value has more than {most_marks} marks of punctuation; split it");
        Step { line: step.line, event: Err(problem) }
    }))
}

fn is_mark(character: char) -> bool {
    matches!(character, ',' | ':' | '?' | '[' | ']' | '{' | '}' | '&' | '*' | '!' | '#' | '\'' | '"')
}

fn step(parsed: Result<(Event<'_>, Span), ScanError>) -> Step<'_> {
    match parsed {
        Ok((event, span)) => Step { line: span.start.line(), event: check_tag(&event).map(|()| event) },
        Err(error) => Step {
            line: error.marker().line(),
            event: Err(format!("this is not valid YAML ({}); correct it there", error.info())),
        },
    }
}

fn check_tag(event: &Event) -> Result<(), String> {
    match event {
        Event::Scalar(.., Some(tag)) | Event::SequenceStart(_, Some(tag)) | Event::MappingStart(_, Some(tag))
            if tag.handle.len() > LONGEST_TAG_PREFIX =>
        {
            Err(format!("a tag's prefix is longer than {LONGEST_TAG_PREFIX} bytes; remove the %TAG directive"))
        }
        _ => Ok(()),
    }
}
