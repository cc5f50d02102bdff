//! Carries the shape of a built-in's frame along its jumps.

/// How often, on average, an instruction may be looked at.
const MAX_VISITS: usize = 16;

/// The instructions of one built-in, by their index.
pub trait BuiltinCode {
    /// Where the return address is, and whether there is a frame.
    type Shape: Copy + PartialEq;
    const UNKNOWN: Self::Shape;
    /// What is tried, in this order, for code that no jump leads to.
    const GUESSES: [Self::Shape; 2];

    fn count(&self) -> usize;
    fn is_padding(&self, index: usize) -> bool;
    /// Where it jumps to within the built-in, and the next instruction if that may follow.
    fn successors(&self, index: usize) -> [Option<usize>; 2];
    /// The shape that holds at an instruction which is reached with `shape`.
    fn arriving(&self, index: usize, shape: Self::Shape) -> Self::Shape;
    fn after(&self, index: usize, shape: Self::Shape) -> Self::Shape;
    /// Whether the instruction makes no sense in this shape.
    fn contradicts(&self, index: usize, shape: Self::Shape) -> bool;
    /// For an instruction that is reached with two different shapes.
    fn join(one: Self::Shape, other: Self::Shape) -> Self::Shape;
}

/// The shape before each instruction.
pub fn shapes<Code: BuiltinCode>(code: &Code, entry: Code::Shape) -> Vec<Option<Code::Shape>> {
    let mut flow = BuiltinFlow { code, shapes: vec![None; code.count()], visits_left: MAX_VISITS * code.count() };
    flow.spread(0, entry, false);
    // The cases of a `switch` and the handlers of exceptions are reached by no jump that can be followed.
    for index in 0..code.count() {
        if flow.shapes[index].is_none() && !code.is_padding(index) {
            _ = Code::GUESSES.into_iter().any(|guess| flow.spread(index, guess, true));
        }
    }
    flow.shapes
}

struct BuiltinFlow<'a, Code: BuiltinCode> {
    code: &'a Code,
    shapes: Vec<Option<Code::Shape>>,
    visits_left: usize,
}

impl<Code: BuiltinCode> BuiltinFlow<'_, Code> {
    /// Spreads a shape from one instruction. A guess is taken back, with `false`, if it leads to a contradiction.
    fn spread(&mut self, first: usize, shape: Code::Shape, is_guess: bool) -> bool {
        let (mut pending, mut filled) = (vec![(first, shape)], Vec::new());
        while let Some((index, shape)) = pending.pop() {
            let Some(&known) = self.shapes.get(index) else { continue };
            let shape = self.code.arriving(index, shape);
            if known == Some(shape) || known == Some(Code::UNKNOWN) {
                continue;
            }
            if self.visits_left == 0 || (is_guess && (known.is_some() || self.code.contradicts(index, shape))) {
                filled.into_iter().for_each(|index: usize| self.shapes[index] = None);
                return false;
            }
            self.visits_left -= 1;
            let shape = known.map_or(shape, |known| Code::join(known, shape));
            if known != Some(shape) {
                self.shapes[index] = Some(shape);
                filled.push(index);
                let next = self.code.after(index, shape);
                pending.extend(self.code.successors(index).into_iter().flatten().map(|index| (index, next)));
            }
        }
        true
    }
}
