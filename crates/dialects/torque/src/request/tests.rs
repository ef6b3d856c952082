//! Resources, dependencies, variables and directives, as they are read.

use model::job::{Condition, ResourceSpec, Shape, StandardResource};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::depend::Depend;
use super::{resources, shape, variables};

fn resources(lists: &[&str]) -> Result<ResourceSpec, (u8, String)> {
    let mut resources = ResourceSpec::default();
    for list in lists {
        resources::apply(&mut resources, list).map_err(|fault| (fault.status, fault.message))?;
    }
    Ok(resources)
}

#[test]
fn each_way_to_ask_for_processors_gives_its_shape() {
    let shape = |list| resources(&[list]).map(|it| (it.slot_bounds().min, it.shape)).unwrap();
    assert_eq!(shape("nodes=1:ppn=4"), (4, Shape::Serial));
    assert_eq!(shape("ncpus=4"), (4, Shape::Serial));
    assert_eq!(shape("procs=12"), (12, Shape::Chunks { count: 12, slots: 1 }));
    assert_eq!(shape("select=2:ncpus=8:mem=4gb"), (16, Shape::Chunks { count: 2, slots: 8 }));
    assert_eq!(shape("select=2:ncpus=8:mpiprocs=8"), shape("select=2:mpiprocs=8"));
    let (slots, Shape::Hosts(parts)) = shape("nodes=n01:ppn=2+3:ib:ppn=8:gpus=2:shared") else { panic!() };
    assert_eq!((slots, &*shape::show(&parts)), (26, "1:ppn=2:n01+3:ppn=8:gpus=2:ib"));
    assert_eq!(resources(&["select=2:mem=4gb"]).unwrap().amount(StandardResource::Memory), Some(8 << 30));
}

#[test]
fn later_resources_replace_earlier_ones_by_name() {
    let merged = resources(&["nodes=1:ppn=2:gpus=1:ib,walltime=45:00,feature=fast", "nodes=2,mem=2048MB"]).unwrap();
    let list = resources::list(&merged).into_iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>();
    assert_eq!(list, ["feature=fast", "mem=2048mb", "nodect=2", "nodes=2", "walltime=00:45:00"]);
    assert_eq!((merged.hard.len(), &*merged.properties.join(",")), (1, "fast"));
}

#[test]
fn a_gpu_asked_for_as_a_generic_resource_outlasts_a_shape() {
    for lists in [["gres=gpu:2", "nodes=1:ppn=2"], ["procs=3", "gres=gpu:2"], ["gres=a%gpu:2", "feature=ib"]] {
        assert_eq!(model::NameValue::find(&resources(&lists).unwrap().hard, "gpu").unwrap(), "2", "{lists:?}");
    }
}

#[test]
fn a_later_limit_of_0_takes_an_earlier_one_back() {
    assert_eq!(resources::list(&resources(&["walltime=10,mem=1gb", "walltime=0,mem=0"]).unwrap()), []);
}

#[test]
fn bad_resources_have_torques_statuses_and_name_the_cause() {
    let mistakes = [
        ("waltime=1", 189, "did you mean walltime?"),
        ("mem=1.5gb", 168, "1.5gb"),
        ("nodes=1:ppn=0", 168, "ppn=0"),
        ("nodes=1:mem=2gb", 168, "a comma"),
        ("nodes=2,procs=3", 4, "procs"),
        ("ncpus=2,nodes=1", 4, "ncpus"),
        ("select=2:ncpus=8:mpiprocs=2", 168, "mpiprocs other than ncpus"),
        ("nice=5", 168, "not supported"),
    ];
    for (list, status, cause) in mistakes {
        assert!(resources(&[list]).is_err_and(|said| said.0 == status && said.1.contains(cause)), "{list}");
    }
}

#[test]
fn dependencies_add_up_and_mix() {
    let mut depend = Depend::default();
    for text in ["afterok:1.head:2,afterstartarray:3[].head@head", "afternotok:4[7],on:2,beforeany:5"] {
        depend.add(text).unwrap();
    }
    let after: Vec<_> = depend.after.iter().map(|it| (&*it.on, it.condition, it.task)).collect();
    use Condition::*;
    assert_eq!(after, [("1", Succeeded, None), ("2", Succeeded, None), ("3", Started, None), ("4", Failed, Some(7))]);
    assert_eq!((depend.awaited, depend.before[0].condition), (2, Ended));
    assert!(["afterok:name", "syncwith:1", "afterok", "afterok:"].iter().all(|text| depend.add(text).is_err()));
}

#[test]
fn values_keep_their_bytes() {
    let read = |list: &[u8]| variables::read(list).unwrap().into_iter().map(|(_, value)| value).collect::<Vec<_>>();
    let value = |text: &[u8]| Some(text.into());
    assert_eq!(read(b"A=a=b \"c\"\n\xff\\, B,C="), [value(b"a=b \"c\"\n\xff, B"), value(b"")]);
    assert_eq!(read(b"A='x,y',B,C=1,2,D=\"q\""), [value(b"x,y"), None, value(b"1,2"), value(b"\"q\"")]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_directive_is_read_or_refused_on_its_line(
        text in "(#PBS -[a-zA-Z] ?(nodes=|select=|depend=|x=|mem=)?[ -~é]{0,10}\r?\n|.{0,6}\n){1,4}"
    ) {
let report = crate::check::script("job.pbs".as_ref(), text.as_bytes());
let lines = text.lines().count();
        prop_assert!(report.warnings.iter().chain(&report.errors).all(|it| it.line.is_none_or(|line| line <= lines)));
    }
}
