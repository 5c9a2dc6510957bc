//! Refusing a recipe that would overflow the stack: Starlark's parser and compiler recurse as deep
//! as it nests, and have no limit of their own.

use starlark::codemap::CodeMap;
use starlark::syntax::Dialect;
use starlark_syntax::lexer::{Lexer, Token};

use crate::recipe::error::InputError;
use crate::recipe::text::TextFile;

/// In tokens, since each operator of a chain is a level too.
const MAX_DEPTH: usize = 10_000;

/// What one bracket or block adds to the depth.
#[derive(Default)]
struct Level {
    /// Since the last comma or line end.
    tokens: usize,
    /// Each `elif` lies inside the one before.
    branches: usize,
    /// After `lambda` or `for`, where a comma ends nothing.
    is_binding: bool,
    /// The depth of all the levels around it.
    outside: usize,
}

pub fn check(file: &TextFile, dialect: &Dialect) -> Result<(), InputError> {
    if file.text.len() <= MAX_DEPTH {
        return Ok(());
    }
    let codemap = CodeMap::new(file.name.clone(), file.text.clone());
    let (mut level, mut around) = (Level::default(), Vec::new());
    // The parser reports what the lexer refuses.
    for (at, token, _) in Lexer::new(&file.text, dialect, codemap).map_while(Result::ok) {
        let depth = level.outside + level.branches + level.tokens + 1;
        if depth > MAX_DEPTH {
            let message =
                format!("this nests too deep: by more than {MAX_DEPTH} brackets or operators");
            return Err(InputError::new(
                message,
                "split the expression, and assign its parts to variables",
            )
            .at([file.locate(at)]));
        }
        level.tokens += 1;
        match token {
            Token::OpeningRound | Token::OpeningSquare | Token::OpeningCurly | Token::Indent => {
                around.push(std::mem::replace(
                    &mut level,
                    Level { outside: depth, ..Level::default() },
                ));
            }
            Token::ClosingRound | Token::ClosingSquare | Token::ClosingCurly | Token::Dedent => {
                level = around.pop().unwrap_or_default();
            }
            Token::Comma if level.is_binding => {}
            Token::Comma | Token::Newline | Token::Semicolon => level.tokens = 0,
            Token::Comment(_) => level.tokens -= 1,
            Token::Lambda | Token::For => level.is_binding = true,
            Token::Colon | Token::In => level.is_binding = false,
            Token::Elif => level.branches += 1,
            _ => {}
        }
    }
    Ok(())
}
