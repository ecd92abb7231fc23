//! `probelink symbolize`

mod arguments;
mod images;
mod print;
mod request;
mod spelling;

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, ensure};
use images::Images;
use print::{Printer, Style};
use probelink_files::{check_text, without_mark};
use serde_json::json;
pub use spelling::{LLVM_NAME, respell};

use crate::output::{Out, report_error, warn};
pub use crate::symbolize::arguments::Arguments;

const MAX_LINE: u64 = 64 << 10;
/// More input at once gives closer addresses, and more answers to hold.
const BATCH_BYTES: usize = 128 << 10;

/// Answers `lines` in the order of their addresses, which keeps the tables in the processor's cache, and prints the
/// answers in the order of the lines.
fn respond(
    images: &mut Images,
    printer: &mut Printer,
    lines: &[&[u8]],
    text: &mut Vec<u8>,
    out: &mut Out,
) -> Result<()> {
    let format = &images.arguments.format;
    let style = format.output_style;
    let mut order: Vec<usize> = (0..lines.len()).collect();
    order.sort_unstable_by_key(|&index| (lines[index].len(), lines[index]));
    let mut answers = vec![(0..0, None); lines.len()];
    text.clear();
    for index in order {
        let (start, answer) = (text.len(), images.answer(lines[index]));
        match style {
            Style::Json => format.write_json(&printer.json(&answer), text)?,
            _ => printer.text(&answer, text)?,
        }
        // A blank line still gets an answer, since a program at the other end of a pipe waits for one.
        let error = answer.error.filter(|_| style != Style::Json && !is_blank(lines[index]));
        answers[index] = (start..text.len(), error);
    }
    for (range, error) in answers {
        error.into_iter().for_each(report_error);
        out.write_all(&text[range])?;
    }
    images.report_new_warnings();
    Ok(out.flush()?)
}

fn is_blank(line: &[u8]) -> bool {
    line.trim_ascii().is_empty()
}

fn split_lines(batch: &[u8]) -> Result<Vec<&[u8]>> {
    let lines: Vec<&[u8]> = batch.split_inclusive(|&byte| byte == b'\n').map(without_mark).collect();
    let fits = |line: &&[u8]| line.len() as u64 <= MAX_LINE;
    ensure!(lines.iter().all(fits), "a line is longer than the limit of 64 KiB");
    check_text(batch)?;
    let is_single = |line: &&[u8]| !line.trim_ascii().contains(&b'\r');
    ensure!(lines.iter().all(is_single), "its lines end in CR alone; save it with LF or CRLF");
    Ok(lines)
}

fn serve(images: &mut Images, printer: &mut Printer, out: &mut Out) -> Result<()> {
    let mut input = BufReader::with_capacity(BATCH_BYTES, io::stdin().lock());
    let (mut batch, mut text) = (Vec::new(), Vec::new());
    let mut warned_of_blank = false;
    loop {
        // Only the first line is waited for. The others have arrived with it.
        batch.clear();
        if input.by_ref().take(MAX_LINE + 1).read_until(b'\n', &mut batch).context("standard input")? == 0 {
            return Ok(());
        }
        let arrived = input.buffer().iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        batch.extend_from_slice(&input.buffer()[..arrived]);
        input.consume(arrived);
        let lines = split_lines(&batch).context("standard input")?;
        if !warned_of_blank && lines.iter().any(|line| is_blank(line)) {
            warn("standard input: a blank line gets an empty answer of its own");
            warned_of_blank = true;
        }
        respond(images, printer, &lines, &mut text, out)?;
    }
}

pub fn run(arguments: &Arguments, out: &mut Out) -> Result<()> {
    let default = arguments.obj.clone().or(arguments.build_id.as_ref().map(|id| format!("BUILDID:{id}").into()));
    let mut images = match Images::new(arguments, default.as_deref()) {
        // A program that reads JSON learns of it in a record, as from llvm-symbolizer.
        Err(error) if arguments.format.output_style == Style::Json => {
            let module = default.as_ref().map(|path| path.to_string_lossy());
            let record = json!({"Address": "0x0", "Error": {"Message": format!("{error:#}")}, "ModuleName": module});
            _ = arguments.format.write_json(&record, out);
            return Err(error);
        }
        images => images?,
    };
    let (mut printer, lines) =
        (Printer::new(&arguments.format), arguments.requests.iter().map(|word| word.as_encoded_bytes()));
    if arguments.requests.is_empty() {
        serve(&mut images, &mut printer, out)?;
    } else if arguments.format.output_style == Style::Json {
        arguments.format.write_json(&lines.map(|line| printer.json(&images.answer(line))).collect(), out)?;
    } else {
        respond(&mut images, &mut printer, &lines.collect::<Vec<_>>(), &mut Vec::new(), out)?;
    }
    images.report_new_warnings();
    // Freeing the parsed debug information takes longer than the exit that follows.
    std::mem::forget(images);
    Ok(())
}
