//! Giving each part of a layout hosts of its own, where a host may suit several: bipartite matching by augmenting paths.

/// A part for which too few hosts or ranks had room.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShortPart {
    pub part: usize,
    pub found: u32,
}

/// `suitable[part]` lists hosts by their positions, best first, and `wanted[part]` is how many the part needs.
/// Returns the part that each of the `hosts` is given to.
pub(super) fn assign_hosts(
    suitable: &[Vec<usize>],
    wanted: &[u32],
    hosts: usize,
) -> Result<Vec<Option<usize>>, ShortPart> {
    let mut owners = vec![None; hosts];
    for (part, &count) in wanted.iter().enumerate() {
        for found in 0..count {
            if !augment(part, suitable, &mut owners, &mut vec![false; suitable.len()]) {
                return Err(ShortPart { part, found });
            }
        }
    }
    Ok(owners)
}

/// Finds one more host for a part, taking it from another part if that can find a replacement.
fn augment(part: usize, suitable: &[Vec<usize>], owners: &mut [Option<usize>], visited: &mut [bool]) -> bool {
    visited[part] = true;
    if let Some(&free) = suitable[part].iter().find(|&&host| owners[host].is_none()) {
        owners[free] = Some(part);
        return true;
    }
    for &host in &suitable[part] {
        if let Some(other) = owners[host]
            && !visited[other]
            && augment(other, suitable, owners, visited)
        {
            owners[host] = Some(part);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_part_gives_up_the_only_host_that_suits_a_later_one() {
        let suitable = [vec![0, 1, 2], vec![0, 1], vec![0]];
        assert_eq!(assign_hosts(&suitable, &[1, 1, 1], 3), Ok(vec![Some(2), Some(1), Some(0)]));
    }

    #[test]
    fn the_part_that_comes_up_short_is_named() {
        let suitable = [vec![0, 1], vec![1, 2]];
        assert_eq!(assign_hosts(&suitable, &[2, 2], 3), Err(ShortPart { part: 1, found: 1 }));
    }
}
