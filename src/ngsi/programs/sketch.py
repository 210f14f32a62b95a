"""A bounded summary of a span, which is what the guider reads.

Reading whole spans would take quadratic time, on lengths that the guider never saw in training.
"""

from bisect import bisect_left

from ngsi.programs.sentence import Sentence, Span, Vocabulary


class Sketcher:
    """A sketch is a string with one character a word: the span's symbol, then its outline.

    The outline leaves out what is inside brackets. Of the rest it keeps, in order, the first two tokens, the
    last, and the first and last occurrence of each operator or keyword. Where several of the symbol's rules
    share a bracket, the outline of that bracket's contents follows.
    """

    def __init__(self, vocabulary: Vocabulary, sentence: Sentence) -> None:
        self._vocabulary = vocabulary
        self._depths = depths = sentence.depths
        self._stride = len(depths)
        # Sorted by depth, the tokens of a span that lie outside its brackets are contiguous.
        self._keys = sorted(
            min(depths[p], depths[p + 1]) * self._stride + p for p in range(len(sentence.words))
        )
        self._text = "".join([chr(sentence.words[key % self._stride]) for key in self._keys])
        operands = vocabulary.landmarks.operands
        self._operators = [
            chr(word) for word in set(sentence.words) if vocabulary.terminal_of[word] not in operands
        ]

    def __call__(self, span: Span) -> str:
        symbol, start, end = span
        low, high = self._locate(start, end)
        sketch = chr(symbol) + self._outline(low, high)
        if closers := self._vocabulary.landmarks.shared_closers[symbol]:
            index = max(self._text.rfind(chr(closer), low + 1, high) for closer in closers)
            if index >= 0:
                inside = self._locate(
                    self._keys[index - 1] % self._stride + 1, self._keys[index] % self._stride
                )
                sketch += chr(self._vocabulary.separator) + self._outline(*inside)
        return sketch

    def _locate(self, start: int, end: int) -> tuple[int, int]:
        offset = self._depths[start] * self._stride
        return bisect_left(self._keys, offset + start), bisect_left(self._keys, offset + end)

    def _outline(self, low: int, high: int) -> str:
        text = self._text
        if high - low <= 3:
            return text[low:high]
        kept = {low, low + 1, high - 1}
        for operator in self._operators:
            if (first := text.find(operator, low, high)) >= 0:
                kept.add(first)
                kept.add(text.rfind(operator, low, high))
        return "".join([text[index] for index in sorted(kept)])
