use super::*;
use crate::policy::Adaptive;

const NOW: Tick = Access::FIRST_TICK + 5_000;
const MILLISECOND: Nanos = 1 << DEADLINE_SHIFT;
const SURVEY: Survey = Survey { mean_charge: 1_000, age: 0, deadline: 1_000 * MILLISECOND, time: 0 };

#[derive(Default)]
struct Terms {
    decay: Decay,
    adaptive: Adaptive,
}

impl Terms {
    fn ranker(&self, ranking: Ranking, now: Tick) -> Ranker<'_> {
        Ranker { ranking, scope: Scope::AllKeys, version: 0, now, decay: &self.decay, adaptive: &self.adaptive }
    }

    fn coldness(&self, scale: &Scale, facts: Facts) -> u16 {
        let rank = scale.rank(facts, &self.decay);
        match scale.ranking {
            Ranking::Adaptive => scale.adaptive_coldness(Vector::splat(rank)).to_array()[0],
            _ => rank,
        }
    }
}

fn scale_for(ranker: &Ranker<'_>) -> Scale {
    let mut scale = Scale::NONE;
    assert!(scale.review(ranker, &SURVEY));
    scale
}

fn entry(age: Tick, count: u8, charge: u64) -> Facts {
    Facts { access: Access::new(NOW - age, count), deadline: NEVER, charge }
}

#[test]
fn compression_keeps_order_and_is_exact_near_zero() {
    let values = (0..62).flat_map(|bits| [1 << bits, 3 << bits >> 1]).flat_map(|value: i64| [value, -value]);
    let mut values: Vec<_> = values.chain(-600..600).collect();
    values.sort_unstable();
    assert!(values.iter().map(|&value| compress::<15, 9>(value)).is_sorted());
    assert!(values.iter().all(|&value| (1..1 << 10).contains(&compress::<10, 4>(value))));
    assert!((-500..500).all(|value| compress::<15, 9>(value) < compress::<15, 9>(value + 1)));
}

#[test]
fn the_exact_rankings_order_ranks_as_they_do_scores() {
    let terms = Terms::default();
    let ages = [0, 1, 2, 10, 300, 70_000, 4_000_000];
    let entries: Vec<_> = (ages.iter())
        .flat_map(|&age| [0, 5, 6, 15, 16, 40, 255].map(|count| entry(age, count, 100)))
        .map(|facts| Facts { deadline: (900 + facts.access.age(NOW)) * MILLISECOND, ..facts })
        .collect();
    for ranking in [Ranking::Lru, Ranking::Lfu, Ranking::Ttl] {
        let ranker = terms.ranker(ranking, NOW);
        let scale = scale_for(&ranker);
        for (&a, &b) in entries.iter().flat_map(|a| entries.iter().map(move |b| (a, b))) {
            let by_rank = terms.coldness(&scale, a).cmp(&terms.coldness(&scale, b));
            assert_eq!(by_rank, ranker.score(a).cmp(&ranker.score(b)), "{ranking:?}: {a:?} and {b:?}");
        }
    }
}

#[test]
fn an_adaptive_score_eight_times_another_is_colder() {
    let terms = Terms::default();
    let ranker = terms.ranker(Ranking::Adaptive, NOW);
    let scale = scale_for(&ranker);
    let entries: Vec<_> = ([0, 3, 9, 40, 200, 900, 3_000, 20_000].into_iter())
        .flat_map(|age| [5, 6, 7, 10, 20].map(|count| (age, count)))
        .flat_map(|(age, count)| [32, 700, 1_400, 8_000].map(|charge| entry(age, count, charge)))
        .collect();
    let score = |facts| f32::from_bits(ranker.score(facts) as u32);
    for (&a, &b) in entries.iter().flat_map(|a| entries.iter().map(move |b| (a, b))) {
        assert!(score(a) < 8.0 * score(b) || terms.coldness(&scale, a) > terms.coldness(&scale, b), "{a:?} and {b:?}");
        assert!((1..1 << 15).contains(&terms.coldness(&scale, a)), "{a:?}");
    }
}

#[test]
fn a_volatile_scale_ranks_only_what_has_a_deadline() {
    let terms = Terms::default();
    let scale = scale_for(&Ranker { scope: Scope::Volatile, ..terms.ranker(Ranking::Adaptive, NOW) });
    let lasting = entry(10, 5, 100);
    assert_eq!(terms.coldness(&scale, lasting), 0);
    assert_ne!(terms.coldness(&scale, Facts { deadline: MILLISECOND, ..lasting }), 0);
}

#[test]
fn a_generation_ends_with_a_change_of_policy_and_before_its_stamps_run_out() {
    let terms = Terms::default();
    let ranker = terms.ranker(Ranking::Adaptive, NOW);
    let mut scale = scale_for(&ranker);
    assert!(!scale.follow(&Ranker { version: 1, ..ranker }));
    let mut renewals = 0;
    for now in NOW..NOW + 10_000 {
        let ranker = Ranker { now, ..ranker };
        renewals += u32::from(!scale.follow(&ranker) && scale.review(&ranker, &SURVEY));
        let [new, old] = [0, 100].map(|age| Facts { access: Access::new(now - age, 5), ..entry(0, 5, 1_000) });
        assert!(terms.coldness(&scale, new) < terms.coldness(&scale, old), "at {}", now - NOW);
        assert_eq!(scale.rank(new, &terms.decay) >> 9, scale.rank(old, &terms.decay) >> 9, "at {}", now - NOW);
    }
    assert!((5..20).contains(&renewals), "{renewals}");
}
