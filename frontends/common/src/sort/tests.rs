use super::*;

const MIB: usize = 1 << 20;

/// Few keys, so that stability shows. One of them is empty.
fn entries(count: u32) -> Vec<Entry> {
    let entry = |number: u32| (vec![7; (number * 37 % 11) as usize], number.to_be_bytes().to_vec());
    (0..count).map(entry).collect()
}

fn read(sorted: &Sorted) -> Vec<Entry> {
    sorted.entries().unwrap().map(Result::unwrap).collect()
}

fn fill(sorter: &mut Sorter, mebibytes: usize) -> Result<()> {
    (0..mebibytes * 16).try_for_each(|number| sorter.push(&[number as u8], &[0; MIB / 16]))
}

#[test]
fn any_memory_and_limit_give_the_order_of_a_plain_stable_sort() {
    for (count, memory, depth) in [(0, 0, 0), (1500, 0, 3), (900, 2000, 2), (900, MIB, 0)] {
        for limit in [0, 1, 5, 100, usize::MAX] {
            let mut expected = entries(count);
            let mut sorter = Sorter::new(&Request::with_own_memory(memory)).limit(limit);
            expected.iter().for_each(|(key, value)| sorter.push(key, value).unwrap());
            assert!(limit < usize::MAX || sorter.levels.len() == depth);
            expected.sort_by_key(|(key, _)| key.clone());
            expected.truncate(limit);
            let sorted = sorter.finish().unwrap();
            assert_eq!([read(&sorted), read(&sorted)], [expected.clone(), expected]);
        }
    }
}

#[test]
fn keys_that_differ_only_late_or_by_trailing_zeros_are_told_apart() {
    let key = |number: usize| {
        let mut key = vec![0; number * 7 % 20];
        key.extend(number.is_multiple_of(3).then_some((number % 5) as u8));
        key
    };
    for memory in [0, MIB] {
        let mut keys: Vec<_> = (0..300).map(key).collect();
        let mut sorter = Sorter::new(&Request::with_own_memory(memory));
        keys.iter().for_each(|key| sorter.push(key, key).unwrap());
        keys.sort();
        let mut cursor = sorter.drain().unwrap();
        for key in keys {
            assert_eq!(cursor.next_under(&[9]).unwrap(), None);
            assert_eq!(cursor.next_under(&key).unwrap(), Some(&key[..]));
        }
        assert_eq!(cursor.key().unwrap(), None);
    }
}

#[test]
fn a_finished_sort_gives_its_memory_back() {
    let request = Request::with_own_memory(8 * MIB);
    let mut sorter = Sorter::new(&request);
    fill(&mut sorter, 2).unwrap();
    assert!(request.reservation().grow(7 * MIB).is_err());
    let sorted = sorter.finish().unwrap();
    request.reservation().grow(8 * MIB).unwrap();
    assert_eq!(read(&sorted).len(), 32);
}

#[test]
fn a_long_sort_leaves_most_of_the_memory_to_others() {
    let request = Request::with_own_memory(8 * MIB);
    let mut sorter = Sorter::new(&request);
    fill(&mut sorter, 6).unwrap();
    request.reservation().grow(5 * MIB).unwrap();
    assert_eq!(read(&sorter.finish().unwrap()).len(), 96);
}

#[test]
fn a_sort_spills_when_others_hold_the_pool_unless_it_may_not() {
    let request = Request::with_own_memory(8 * MIB);
    let mut others = request.reservation();
    others.grow(8 * MIB).unwrap();
    let mut sorter = Sorter::new(&request);
    fill(&mut sorter, 2).unwrap();
    assert!(sorter.memory.bytes() <= SMALL_BYTES);
    assert_eq!(read(&sorter.finish().unwrap()).len(), 32);
    let refused = fill(&mut Sorter::new(&request).may_spill(false), 2);
    assert!(matches!(refused, Err(Error::MemoryBusy)));
}
