"""The control flow of one kernel's SASS, as a warp whose lanes stay together runs it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

INSTRUCTION = re.compile(r"^\s*/\*([0-9a-f]{4,})\*/[\s{]*(@\S+)?\s*([\w.]+)([^;\n]*)", re.MULTILINE)
MMA = r"[HI]MMA"
VOTE = r"VOTE.*, !?U?P\d$"  # Not those on a constant, which sm_75 takes to see who is there.


class Instruction(NamedTuple):
    address: int
    guarded: bool
    text: str  # Without the guard.


class Flow:
    """Instructions are known by their index in `code`."""

    def __init__(self, sass: str) -> None:
        self.code = [
            Instruction(int(address, 16), bool(guard), " ".join([opcode, *operands.split()]))
            for address, guard, opcode, operands in INSTRUCTION.findall(sass)
        ]
        self._index = {instruction.address: at for at, instruction in enumerate(self.code)}
        self._next = [self._successors(at) for at in range(len(self.code))]
        self._order: list[int] = []  # Each comes after all that it leads to, back edges aside.
        self._latches: dict[int, set[int]] = defaultdict(set)  # By the loop's head.
        self.loops: dict[int, set[int]] = {}  # Likewise.
        if self.code:
            self._find_loops()

    def matching(self, pattern: str, among: Iterable[int] | None = None) -> list[int]:
        among = range(len(self.code)) if among is None else among
        return [at for at in among if re.match(pattern, self.code[at].text)]

    def main_loop(self) -> set[int]:
        """Of the innermost loops, that with the most mma, then float arithmetic, then length."""
        innermost = [
            body for body in self.loops.values() if len(body.intersection(self.loops)) == 1
        ]

        def work(body: set[int]) -> tuple[int, int, int]:
            arithmetic = self.matching(r"[FD](FMA|MUL|ADD)\b", body)
            return len(self.matching(MMA, body)), len(arithmetic), len(body)

        return max(innermost, key=work, default=set())

    def fold(self) -> list[int]:
        """The longest way from a tile's last mma to the loop's back edge that skips `enqueue`.

        The first vote decides that, and `enqueue` starts with another. Empty if there is no way.
        """
        products = self.matching(MMA, self._order)
        heads = [head for head, body in self.loops.items() if body.issuperset(products)]
        if not products or not heads:
            return []
        head = min(heads, key=lambda at: len(self.loops[at]))
        later = [
            at for at in self._order[: self._order.index(products[0])] if at in self.loops[head]
        ]
        enqueue_votes = self.matching(VOTE, later)[:-1]
        ways: dict[int, list[int]] = {}  # From an instruction on.
        for at in later:
            onward = [ways[to] for to in self._next[at] if to in ways]
            if at not in enqueue_votes and (onward or at in self._latches[head]):
                ways[at] = [at, *self._called(at), *max(onward, key=len, default=[])]
        return ways.get(products[0] + 1, [])

    def _target(self, at: int) -> int | None:
        jump = re.match(r"(?:BRA|CALL\.REL).* (0x[0-9a-f]+)$", self.code[at].text)
        return self._index[int(jump[1], 16)] if jump else None

    def _called(self, at: int) -> range:
        """The subroutine that `at` calls. ptxas also leaves loops by a CALL that never returns."""
        if self.code[at].text.startswith("CALL") and (start := self._target(at)) is not None:
            for end in range(start, len(self.code)):
                if not self.code[end].guarded and self.code[end].text.startswith(("RET", "EXIT")):
                    return range(start, end + 1 if self.code[end].text.startswith("RET") else start)
        return range(0)

    def _successors(self, at: int) -> list[int]:
        _, guarded, text = self.code[at]
        onward = [at + 1] if at + 1 < len(self.code) else []
        if text.startswith("BRX"):  # Its table is not in the listing, but its cases follow it.
            return [*onward, *self._cases(at)]
        if text.startswith(("EXIT", "RET", "BPT.TRAP")):
            return onward if guarded else []
        target = self._target(at)
        if target is None or text.startswith("BRA.DIV") or self._called(at):
            return onward
        return [target, *onward] if guarded or re.search(r" !?U?P\d,", text) else [target]

    def _cases(self, at: int) -> list[int]:
        """What follows a jump, from `at` on, and is the target of none."""
        targets = {self._target(other) for other in range(len(self.code))}
        jumps = self.matching(r"BRA 0x|BRX|EXIT", range(at, len(self.code) - 1))
        return [end + 1 for end in jumps if not self.code[end].guarded and end + 1 not in targets]

    def _find_loops(self) -> None:
        """A depth-first walk, in which an edge to an unfinished instruction closes a loop."""
        before: dict[int, list[int]] = defaultdict(list)
        entered, finished = {0: 0}, set()
        stack = [(0, iter(self._next[0]))]
        while stack:
            at, successors = stack[-1]
            if (to := next(successors, None)) is None:
                stack.pop()
                finished.add(at)
                self._order.append(at)
                if at in self._latches:
                    body, waiting = {at}, list(self._latches[at])
                    while waiting:
                        if (other := waiting.pop()) not in body and entered[other] > entered[at]:
                            body.add(other)
                            waiting += before[other]
                    self.loops[at] = body
                continue
            before[to].append(at)
            if to not in entered:
                entered[to] = len(entered)
                stack.append((to, iter(self._next[to])))
            elif to not in finished:
                self._latches[to].add(at)
