//! Several methods on several sets, and the files that show them.

use std::fs;

use ndarray::Array2;
use padcod_data::{TestSet, save_map};
use padcod_metrics::Metric;
use padcod_report::{Chart, Comparison, EventFile, Method, Protocol, Quoted, Report, Result};
use tempfile::TempDir;

struct Bench(TempDir);

impl Bench {
    /// Two sets of three masks. `exact` has their very maps, and `wide` one column too many, for NC4K only.
    fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        let folders =
            [("NC4K", 0), ("own", 0), ("exact/nc4k", 0), ("exact/own", 0), ("wide/NC4K", 1)];
        for (folder, surplus) in folders {
            for (stem, columns) in [("a", 2), ("=1+1", 4), ("a_b%", 6)] {
                let map =
                    Array2::from_shape_fn((10, 10), |(_, x)| 255 * u8::from(x < columns + surplus));
                save_map(bench.0.path().join(format!("{folder}/{stem}.png")), map.view()).unwrap();
            }
        }
        bench
    }

    fn compare(&self, names: [&str; 2], quoted: Vec<Quoted>) -> Result<Report> {
        let method = |(name, folder): (&str, &str)| Method {
            name: name.into(),
            folder: self.0.path().join(folder),
        };
        let set = |name: &str| (name.into(), TestSet::open(self.0.path().join(name)).unwrap());
        Comparison {
            methods: names.into_iter().zip(["exact", "wide"]).map(method).collect(),
            sets: vec![set("NC4K"), set("own")],
            protocol: Protocol::SOFT,
            metrics: vec![Metric::Iou, Metric::Mae],
            quoted,
        }
        .run()
    }

    fn write(&self, report: &Report) -> Result<()> {
        report.write(self.0.path().join("out"))
    }

    fn text(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join("out").join(file)).unwrap()
    }
}

#[test]
fn the_table_marks_the_best_and_says_what_is_quoted_or_incomplete() {
    let bench = Bench::new();
    let report = bench.compare(["exact", "wide"], Quoted::named("hitnet").unwrap()).unwrap();
    let table = report.table().to_string();
    let rows: Vec<String> = table.lines().map(|line| line.replace(' ', "")).collect();
    assert_eq!(rows[0], "|method|NC4K(3of4121)IoU|NC4K(3of4121)MAE|ownIoU|ownMAE|");
    // The mean of 2/3, 4/5 and 6/7.
    let expected = [
        "|exact|**1.000**|**0.000**|1.000|0.000|",
        "|wide|0.775|0.100|||",
        "|HitNet(quoted)||0.039|||",
    ];
    assert_eq!(rows[2..5], expected);
    for note in ["Protocol: soft maps", "3 photos here, and 4121", "not scored here"] {
        assert!(table.contains(note), "{table}");
    }
    assert!(report.table().to_latex().contains(r"exact & \textbf{1.000} & \textbf{0.000} & 1.000"));

    bench.write(&report).unwrap();
    assert!(bench.text("tests.csv").contains("NC4K,exact,wide,mae,-0.1"));
    assert_eq!(bench.text("images.csv").lines().count(), 1 + 9);
    assert!(Quoted::named("nobody").unwrap_err().to_string().contains("SINet-V2"));
}

#[test]
fn names_stay_text_in_every_format() {
    let bench = Bench::new();
    bench.write(&bench.compare(["=<b>", r"a_b% \|"], Vec::new()).unwrap()).unwrap();
    let cases = [
        ("report.html", "=&lt;b&gt;"),
        ("1-NC4K-pr.svg", "=&lt;b&gt;"),
        ("table.md", r"=\<b\>"),
        ("table.md", r"a\_b% \\\|"),
        ("table.tex", r"=\textless{}b\textgreater{}"),
        ("table.tex", r"a\_b\% \textbackslash{}\textbar{}"),
        ("table.csv", "\n'=<b>,"),
        ("scores.csv", "\n'=<b>,"),
        ("images.csv", "\n'=1+1,"),
    ];
    for (file, escaped) in cases {
        let text = bench.text(file);
        assert!(text.contains(escaped), "{file} lacks {escaped}");
        assert!(file.ends_with("csv") || !text.contains("<b>"), "{file}");
    }
}

#[test]
fn a_gap_in_a_set_or_a_shared_name_is_an_error() {
    let bench = Bench::new();
    let message = |names| bench.compare(names, Vec::new()).unwrap_err().to_string();
    assert!(message(["ours", "Ours"]).contains("two methods are called"));
    fs::remove_file(bench.0.path().join("wide/NC4K/a_b%.png")).unwrap();
    assert!(message(["exact", "wide"]).contains("a_b%.png"));
    fs::remove_dir_all(bench.0.path().join("wide/NC4K")).unwrap();
    assert!(message(["exact", "wide"]).contains("no sub-folder for any set"));
}

#[test]
fn a_report_replaces_an_earlier_one_unless_a_file_was_edited() {
    let bench = Bench::new();
    let write = |name| bench.write(&bench.compare([name, "wide"], Vec::new()).unwrap());
    write("first").and_then(|()| write("second")).unwrap();
    fs::write(bench.0.path().join("out/table.tex"), "polished").unwrap();
    assert!(write("third").unwrap_err().to_string().contains("table.tex"));
    assert!(bench.text("table.md").contains("second") && bench.text("table.tex") == "polished");
}

#[test]
fn a_chart_draws_flat_empty_and_broken_lines() {
    for points in [vec![], vec![(1.0, 0.0)], vec![(0.0, 1e30), (1.0, f64::NAN), (2.0, 1e30)]] {
        let lines = vec![("line".into(), points)];
        let svg =
            Chart { title: "a\u{1}b".into(), labels: Default::default(), lines }.to_svg().unwrap();
        assert!(svg.contains("a b") && !svg.contains("NaN"), "{svg}");
    }
}

#[test]
fn an_event_file_is_records_with_tensorflows_checksums() {
    let folder = TempDir::new().unwrap();
    EventFile::create(folder.path(), 1).unwrap().add(1, [("loss".into(), 0.5)]).unwrap();
    let file = fs::read_dir(&folder).unwrap().next().unwrap().unwrap();
    let bytes = fs::read(file.path()).unwrap();
    // Every file of TensorFlow's starts with these: a version record of 24 bytes.
    assert_eq!(bytes[..12], [24, 0, 0, 0, 0, 0, 0, 0, 0xa3, 0x7f, 0x4b, 0x22]);
    assert!(
        bytes[..bytes.len() - 4].ends_with(&[b"loss\x15", &0.5_f32.to_le_bytes()[..]].concat())
    );
}
