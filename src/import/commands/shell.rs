//! Enough of the shell's grammar to tell which programs a script runs, and with which words. The
//! scripts themselves go into the recipes as they are.

/// The placeholder for a command substitution in a word.
pub const SUBSTITUTED: &str = "$(...)";

#[derive(Debug, PartialEq)]
pub enum Item {
    Command(Command),
    /// A subshell begins: a `cd` in it holds until its end.
    Open,
    Close,
}

#[derive(Debug, Default, PartialEq)]
pub struct Command {
    /// The line on which the command begins, counted from 0.
    pub line: usize,
    pub words: Vec<String>,
    /// The files that it reads or writes with `<` and `>`.
    pub redirections: Vec<String>,
}

pub fn items(script: &str) -> Vec<Item> {
    let mut reader = Reader { rest: script, line: 0, items: Vec::new(), documents: Vec::new() };
    reader.commands(None);
    reader.items
}

struct Reader<'s> {
    rest: &'s str,
    line: usize,
    items: Vec<Item>,
    /// The words that end the here-documents which follow this line.
    documents: Vec<String>,
}

impl Reader<'_> {
    fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    fn take(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.rest = &self.rest[next.len_utf8()..];
        self.line += usize::from(next == '\n');
        Some(next)
    }

    fn take_while(&mut self, accepts: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.peek().filter(|&it| accepts(it)).and_then(|_| self.take()))
            .collect()
    }

    /// Reads up to and including `end`.
    fn commands(&mut self, end: Option<char>) {
        let mut command = Command::default();
        while let Some(next) = self.peek().filter(|&it| Some(it) != end) {
            if command.words.is_empty() && command.redirections.is_empty() {
                command.line = self.line;
            }
            match next {
                ' ' | '\t' => _ = self.take(),
                '#' => _ = self.take_while(|it| it != '\n'),
                '<' | '>' => {
                    let operator = self.take_while(|it| "<>&|-".contains(it));
                    self.take_while(|it| it == ' ');
                    let word = self.word(end);
                    match operator.starts_with("<<") {
                        true => self.documents.push(word),
                        false => command.redirections.push(word),
                    }
                }
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    self.take();
                    self.finish(std::mem::take(&mut command));
                    match next {
                        '(' => self.subshell(')'),
                        '\n' => self.skip_documents(),
                        _ => {}
                    }
                }
                _ => {
                    let word = self.word(end);
                    let is_descriptor = word.len() == 1
                        && word.starts_with(|it: char| it.is_ascii_digit())
                        && self.rest.starts_with(['<', '>']);
                    command.words.extend(Some(word).filter(|it| !it.is_empty() && !is_descriptor));
                }
            }
        }
        self.take();
        self.finish(command);
    }

    fn finish(&mut self, command: Command) {
        if !command.words.is_empty() || !command.redirections.is_empty() {
            self.items.push(Item::Command(command));
        }
    }

    fn subshell(&mut self, end: char) {
        self.items.push(Item::Open);
        self.commands(Some(end));
        self.items.push(Item::Close);
    }

    fn skip_documents(&mut self) {
        for end in std::mem::take(&mut self.documents) {
            while !self.rest.is_empty() {
                let line = self.take_while(|it| it != '\n');
                self.take();
                if line == end {
                    break;
                }
            }
        }
    }

    /// Reads one word, and removes its quotes.
    fn word(&mut self, end: Option<char>) -> String {
        let (mut word, mut is_quoted) = (String::new(), false);
        while let Some(next) = self.peek() {
            if !is_quoted && (Some(next) == end || " \t\n;&|()<>".contains(next)) {
                break;
            }
            self.take();
            match next {
                '"' => is_quoted = !is_quoted,
                '\'' if !is_quoted => {
                    word += &self.take_while(|it| it != '\'');
                    self.take();
                }
                '\\' => word.extend(self.take().filter(|&it| it != '\n')),
                '`' => {
                    self.subshell('`');
                    word += SUBSTITUTED;
                }
                '$' if self.peek() == Some('(') => {
                    self.take();
                    self.subshell(')');
                    word += SUBSTITUTED;
                }
                _ => word.push(next),
            }
        }
        word
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(script: &str) -> String {
        let show = |item| match item {
            Item::Open => "(".to_owned(),
            Item::Close => ")".to_owned(),
            Item::Command(Command { line, words, redirections }) => {
                let files = String::from_iter(redirections.iter().map(|it| format!(">{it}")));
                format!("{line}:{}{files}", words.join(","))
            }
        };
        Vec::from_iter(items(script).into_iter().map(show)).join(" ")
    }

    #[test]
    fn commands_are_found_in_any_position() {
        for (script, expected) in [
            ("a 'b c' \"d'e\"f\\ g # h; i", "0:a,b c,d'ef g"),
            ("a && b|c;d\n\ne \\\n f\ng", "0:a 0:b 0:c 0:d 2:e,f 4:g"),
            ("(cd x; a) || b", "( 0:cd,x 0:a ) 0:b"),
            ("a \"x$(b \"c)\")\" `d e`", "( 0:b,c) ) ( 0:d,e ) 0:a,x$(...),$(...)"),
            ("pip install n>=2 2>&1", "0:pip,install,n>=2>1"),
            ("cat <<'END' > f\ncurl x\nEND\nb", "0:cat>f 3:b"),
            ("a 'never closed", "0:a,never closed"),
        ] {
            assert_eq!(shown(script), expected, "{script}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_read_to_its_end(script in r#"[a1 \n\\'"`$()<>;&#é-]{0,40}"#) {
            let lines = script.split('\n').count();
            for item in items(&script) {
                proptest::prop_assert!(!matches!(item, Item::Command(it) if it.line >= lines));
            }
        }
    }
}
