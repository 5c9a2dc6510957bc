//! Random trees, and scripts that have real tools pack them.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::support::random::Random;

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    Tar,
    Zip,
    Cpio,
}

/// Each command is followed by what to pack, and writes the file `$OUT`.
pub const PACKERS: [(Family, &str); 38] = [
    (Family::Tar, "tar -cf $OUT --format=v7"),
    (Family::Tar, "tar -cf $OUT --format=ustar"),
    (Family::Tar, "tar -cf $OUT --format=oldgnu"),
    (Family::Tar, "tar -cf $OUT --format=oldgnu --sparse"),
    (Family::Tar, "tar -cf $OUT --format=gnu"),
    (Family::Tar, "tar -cf $OUT --format=gnu --sparse"),
    (Family::Tar, "tar -cf $OUT --format=gnu --label=volume"),
    (Family::Tar, "tar -cf $OUT --format=gnu --listed-incremental=../state"),
    (Family::Tar, "tar -cf $OUT --format=gnu --owner=:4000000000 --mtime=1950-01-01"),
    (Family::Tar, "tar -cf $OUT --format=pax"),
    (Family::Tar, "tar -cf $OUT --format=pax --sparse-version=0.0"),
    (Family::Tar, "tar -cf $OUT --format=pax --sparse-version=0.1"),
    (Family::Tar, "tar -cf $OUT --format=pax --sparse-version=1.0"),
    (Family::Tar, "tar -cf $OUT --format=pax --label=volume --pax-option=comment=global"),
    (Family::Tar, "tar -cf $OUT --format=pax --listed-incremental=../state"),
    (Family::Tar, "bsdtar -cf $OUT --format=v7"),
    (Family::Tar, "bsdtar -cf $OUT --format=ustar"),
    (Family::Tar, "bsdtar -cf $OUT --format=gnutar"),
    (Family::Tar, "bsdtar -cf $OUT --format=pax"),
    (Family::Tar, "bsdtar -cf $OUT --format=paxr"),
    (Family::Cpio, "bsdtar -cf $OUT --format=odc"),
    (Family::Cpio, "bsdtar -cf $OUT --format=newc"),
    (Family::Zip, "bsdtar -cf $OUT --format=zip"),
    (Family::Zip, "bsdtar -cf $OUT --format=zip --options=compression=store"),
    (Family::Zip, "bsdtar -cf $OUT --format=zip --options=zip64"),
    (Family::Zip, "bsdtar > $OUT -cf - --format=zip"),
    (Family::Zip, "zip -qry $OUT"),
    (Family::Zip, "zip -qry -0 -X $OUT"),
    (Family::Zip, "zip -qry -9 --no-dir-entries $OUT"),
    (Family::Zip, "zip -qry -Z bzip2 $OUT"),
    (Family::Zip, "zip -qry --force-zip64 $OUT"),
    (Family::Zip, "zip -qr --force-descriptors $OUT"),
    (Family::Zip, "zip_to_pipe"),
    (Family::Zip, "zip -qr --DOS-names $OUT"),
    (Family::Zip, "7z a -tzip -mm=Deflate64 $OUT"),
    (Family::Zip, "7z a -tzip -mm=LZMA $OUT"),
    (Family::Zip, "7z a -tzip -mm=PPMd $OUT"),
    (Family::Zip, "7z a -tzip -mm=XZ $OUT"),
];

/// Each compressor, and whether its streams may be concatenated.
const COMPRESSORS: [(&str, bool); 11] = [
    ("cat", true),
    ("gzip", true),
    ("bzip2", true),
    ("xz -1", true),
    ("lzma -1", false),
    ("lzip -0", true),
    ("zstd -q", true),
    ("lz4 -q -BD -B4", true),
    ("lz4 -q -l", false),
    ("compress -fc", false),
    ("compress -fc -b 11", false),
];

const NAME_PARTS: [&[u8]; 12] = [
    b"a",
    b"lib",
    b"File.TXT",
    b"two words",
    b".hidden",
    b"-dash",
    b"k=v",
    b"back\\slash",
    "gr\u{fc}\u{df}e".as_bytes(),
    "\u{65e5}\u{672c}".as_bytes(),
    b"line\nend",
    b"latin\xe9",
];

pub struct Plan {
    /// Turns the folder `tree` into the file `archive`.
    pub script: String,
    pub strip: usize,
}

/// Writes a tree into `folder`, and chooses how to pack it.
pub fn plan(random: &mut Random, folder: &Path, (family, packer): (Family, &str)) -> Plan {
    let top = folder.join("tree/top");
    fs::create_dir_all(&top).unwrap();
    // These two garble names that are not plain ASCII, each reader in a way of its own. bsdtar
    // fails on the last kind of name in pax and zip, so most trees do without that.
    let is_plain = packer.contains("DOS-names") || packer.starts_with("7z");
    let kinds = if is_plain { 7 } else { random.pick(&[11, 11, 11, 12]) };
    fill(random, &top, &NAME_PARTS[..kinds], family);
    let (what, depth) = match family {
        Family::Zip => ("top", 1),
        _ => random.pick(&[("top", 1), ("./top", 2), (".", 2), ("top/", 1), ("top/.", 2)]),
    };
    // unzip cannot strip, and bsdtar cannot read all that unzip can.
    let needs_unzip = packer.contains("Deflate64") || packer.contains("DOS-names");
    let strip = if needs_unzip { 0 } else { random.below(depth + 2).saturating_sub(1) };
    let mut lines = vec![
        "OUT=../packed.bin; zip_to_pipe() { zip -qry - \"$1\" | cat > $OUT; }; cd tree".to_owned(),
        // A format leaves out what it cannot hold, such as a long name, and says so in its status.
        format!("{packer} {what} || test -s $OUT"),
    ];
    lines.extend(alteration(random, family, packer, what));
    lines.push(match family {
        Family::Zip => "mv $OUT ../archive".to_owned(),
        _ => compression(random),
    });
    Plan { script: lines.join("\n"), strip }
}

fn alteration(random: &mut Random, family: Family, packer: &str, what: &str) -> Option<String> {
    let can_append = !packer.contains("--label") && !packer.contains("--listed");
    Some(match (family, random.below(8)) {
        (Family::Tar, 0) => {
            // `tar -R` numbers the blocks, and its last line is the end marker.
            let end = "tar -tRf $OUT | tail -n 1 | tr -dc 0-9";
            format!("truncate -s $((($({end}) + {}) * 512)) $OUT", random.below(2))
        }
        (Family::Tar | Family::Cpio, 1) => format!("seq {} >> $OUT", random.below(2000)),
        (Family::Tar, 2) if can_append => {
            let append = packer.replace("-cf", "-rf");
            let folder = if what == "." { "./top" } else { what.trim_end_matches('/') };
            format!("rm top/first; echo newer > top/first; {append} {folder}/first")
        }
        (Family::Tar, 3) => "tar -cf - --transform s,first,second, top/first >> $OUT".to_owned(),
        (Family::Zip, 0) => "seq 300 | cat - $OUT > ../stub; mv ../stub $OUT".to_owned(),
        (Family::Zip, 1) => {
            "seq 300 | cat - $OUT > ../stub; mv ../stub $OUT; zip -qA $OUT || true".to_owned()
        }
        (Family::Zip, 2) => "truncate -s %4096 $OUT".to_owned(),
        _ => return None,
    })
}

fn compression(random: &mut Random) -> String {
    let (program, can_repeat) = random.pick(&COMPRESSORS);
    let whole = format!("{program} < $OUT");
    match random.below(6) {
        0 if can_repeat => {
            let cut = 600 + random.below(3000);
            format!(
                "(head -c {cut} $OUT | {program}; tail -c +{} $OUT | {program}) > ../archive",
                cut + 1
            )
        }
        // No tool takes zeros after the other formats.
        1 if ["gzip", "bzip2", "lzip -0"].contains(&program) => {
            format!("{whole} > ../archive; truncate -s %10240 ../archive")
        }
        2 => format!("{whole} | gzip > ../archive"),
        _ => format!("{whole} > ../archive"),
    }
}

fn fill(random: &mut Random, top: &Path, parts: &[&[u8]], family: Family) {
    let (mut folders, mut files) = (vec![top.to_owned()], vec![top.join("first")]);
    fs::write(&files[0], "first\n").unwrap();
    for number in 0..3 + random.below(14) {
        let path = random.pick(&folders).join(name(random, parts, number));
        match random.below(12) {
            0..=2 => {
                fs::create_dir(&path).unwrap();
                set_mode(&path, random.pick(&[0o755, 0o755, 0o700, 0o775, 0o2755, 0o1777]), family);
                folders.push(path);
            }
            3 => {
                let target = name(random, parts, number);
                let above = random.pick(&["", "../", "/nowhere/", "./x//"]);
                symlink(PathBuf::from(above).join(target), path).unwrap();
            }
            4 => fs::hard_link(random.pick(&files), path).unwrap(),
            5 if family != Family::Zip => {
                nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
            }
            kind => {
                if kind <= 7 {
                    write_sparse(random, &path)
                } else {
                    write_plain(random, &path)
                }
                set_mode(
                    &path,
                    random.pick(&[0o644, 0o644, 0o755, 0o600, 0o444, 0o664, 0o4755]),
                    family,
                );
                files.push(path);
            }
        }
    }
}

/// unzip drops the sticky bit, and bsdtar keeps it.
fn set_mode(path: &Path, mode: u32, family: Family) {
    let mode = if family == Family::Zip { mode & !0o1000 } else { mode };
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn name(random: &mut Random, parts: &[&[u8]], number: usize) -> OsString {
    let mut name = [random.pick(parts), number.to_string().as_bytes()].concat();
    // Around the 100 bytes that a tar header has room for, and far past them.
    let length = match random.below(10) {
        0 => 90 + random.below(14),
        1 => 150 + random.below(100),
        _ => 0,
    };
    name.resize(name.len().max(length), b'x');
    OsString::from_vec(name)
}

fn write_plain(random: &mut Random, path: &Path) {
    let size = random.pick(&[0, 1, 511, 512, 513, 3000, 65_536, 65_537, 150_000]);
    // Few different bytes compress well, and all of them not at all.
    let mask = random.pick(&[0x03, 0x1f, 0xff]);
    fs::write(path, Vec::from_iter(random.bytes(size).iter().map(|byte| byte & mask))).unwrap();
}

/// More than 4 parts need a further block in GNU's format, and more than 25 another.
fn write_sparse(random: &mut Random, path: &Path) {
    let (file, mut end) = (File::create(path).unwrap(), 0);
    for _ in 0..random.pick(&[0, 1, 2, 4, 5, 26, 50]) {
        let start = end + random.pick(&[0, 8192, 8192, 9000]);
        let size = 1 + random.below(700);
        file.write_all_at(&random.bytes(size), start).unwrap();
        end = start + size as u64;
    }
    file.set_len(end + random.pick(&[0, 1, 20_000])).unwrap();
}
