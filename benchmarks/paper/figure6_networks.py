"""The paper's data-driven parsers, Seq2Seq and Seq2Tree, both with attention and GRUs of width 256."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

from ngsi.programs.grammar import Grammar
from ngsi.programs.sentence import Span
from ngsi.training.parser_data import Program
from ngsi.training.parser_network import curriculum

WIDTH = 256
EMBEDDING = 64
LEARNING_RATE = 1e-3
_IGNORED = -100


def preorder_rules(grammar: Grammar, program: Program) -> list[int]:
    rules, pending = [], [Span(grammar.start, 0, len(program.sentence.words))]
    while pending:
        if (span := pending.pop()).symbol >= grammar.n_terminals:
            rule, cuts = program.derivation[span]
            rules.append(rule)
            pending += reversed(list(map(Span, grammar.rules[rule].parts, cuts, cuts[1:])))
    return rules


def traversal(grammar: Grammar, rules: Sequence[int]) -> list[int]:
    """The tree's nodes and tokens in pre-order. With fixed numbers of children, they fix the tree."""
    labels = []
    for rule in rules[1:]:  # No node stands for `start`.
        symbol, parts = grammar.rules[rule]
        labels += [symbol, *parts] if len(parts) == 1 else [symbol]
    return labels


def _padded(sequences: Sequence[Sequence[int]], value: int) -> torch.Tensor:
    return pad_sequence([torch.tensor(sequence) for sequence in sequences], True, value)


class _Attentive(nn.Module):
    """The encoder and the attention that both baselines have."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.grammar = grammar
        self.tokens = nn.Embedding(grammar.n_terminals, EMBEDDING)
        self.encoder = nn.GRU(EMBEDDING, WIDTH, batch_first=True)
        self.query = nn.Linear(WIDTH, WIDTH, bias=False)
        self.combine = nn.Linear(2 * WIDTH, WIDTH)

    def encode(self, sentences):
        """The state at each token, which of those are padding, and the last state."""
        words = _padded(sentences, -1)
        memory, _ = self.encoder(self.tokens(words.clamp(min=0)))
        return memory, words < 0, memory[torch.arange(len(words)), (words >= 0).sum(1) - 1]

    def attend(self, states, memory, padding):
        scores = (self.query(states) @ memory.transpose(1, 2)).masked_fill(padding[:, None], -torch.inf)
        return torch.tanh(self.combine(torch.cat([states, scores.softmax(-1) @ memory], -1)))


class Seq2Seq(_Attentive):
    """Writes the pre-order traversal one label at a time."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self.edge = len(grammar.names)  # marks both the beginning and the end
        self.labels = nn.Embedding(self.edge + 1, EMBEDDING)
        self.decoder = nn.GRU(EMBEDDING, WIDTH, batch_first=True)
        self.output = nn.Linear(WIDTH, self.edge + 1)

    def loss(self, programs: Sequence[Program]) -> torch.Tensor:
        memory, padding, last = self.encode([program.sentence.words for program in programs])
        labels = [traversal(self.grammar, preorder_rules(self.grammar, program)) for program in programs]
        states, _ = self.decoder(self.labels(_padded([[self.edge, *own] for own in labels], 0)), last[None])
        logits = self.output(self.attend(states, memory, padding))
        return cross_entropy(logits.transpose(1, 2), _padded([[*own, self.edge] for own in labels], _IGNORED))

    @torch.no_grad()
    def predict(self, words: list[int]) -> list[int]:
        memory, padding, last = self.encode([words])
        labels, hidden = [self.edge], last[None]
        while len(labels) < 3 * len(words):
            state, hidden = self.decoder(self.labels(torch.tensor([labels[-1:]])), hidden)
            if (label := int(self.output(self.attend(state, memory, padding)).argmax())) == self.edge:
                break
            labels.append(label)
        return labels[1:]


class Seq2Tree(_Attentive):
    """Grows the tree from the top: each node's state comes from its parent's, and picks its rule."""

    def __init__(self, grammar: Grammar) -> None:
        super().__init__(grammar)
        self.most_parts = max(len(rule.parts) for rule in grammar.rules)
        self.root_place = len(grammar.rules) * self.most_parts
        self.places = nn.Embedding(self.root_place + 1, EMBEDDING)  # the parent's rule, and which part of it
        self.cell = nn.GRUCell(EMBEDDING + WIDTH, WIDTH)
        self.output = nn.Linear(WIDTH, len(grammar.rules))
        self.register_buffer("owners", torch.tensor([rule.symbol for rule in grammar.rules]))

    def expand(self, places, symbols, parent_states, parent_outputs, memory, padding):
        states = self.cell(torch.cat([self.places(torch.tensor(places)), parent_outputs], 1), parent_states)
        outputs = self.attend(states[:, None], memory, padding)[:, 0]
        return (
            states,
            outputs,
            self.output(outputs).masked_fill(self.owners != torch.tensor(symbols)[:, None], -1e9),
        )

    def subtrees(self, rule: int) -> list[tuple[int, int]]:
        """The index and symbol of each of a rule's nonterminals."""
        return [
            (k, part)
            for k, part in enumerate(self.grammar.rules[rule].parts)
            if part >= self.grammar.n_terminals
        ]

    def loss(self, programs: Sequence[Program]) -> torch.Tensor:
        memory, padding, states = self.encode([program.sentence.words for program in programs])
        outputs = torch.zeros_like(states)
        # One level of all the trees at a time: (program, row of the parent, place, span).
        level = [
            (n, n, self.root_place, Span(self.grammar.start, 0, len(program.sentence.words)))
            for n, program in enumerate(programs)
        ]
        losses = []
        while level:
            numbers, parents, places, spans = map(list, zip(*level, strict=True))
            symbols = [span.symbol for span in spans]
            states, outputs, logits = self.expand(
                places, symbols, states[parents], outputs[parents], memory[numbers], padding[numbers]
            )
            splits = [programs[n].derivation[span] for n, span in zip(numbers, spans, strict=True)]
            losses.append(
                cross_entropy(logits, torch.tensor([split.rule for split in splits]), reduction="none")
            )
            level = [
                (numbers[row], row, rule * self.most_parts + k, Span(part, cuts[k], cuts[k + 1]))
                for row, (rule, cuts) in enumerate(splits)
                for k, part in self.subtrees(rule)
            ]
        return torch.cat(losses).mean()

    @torch.no_grad()
    def predict(self, words: list[int]) -> list[int]:
        memory, padding, last = self.encode([words])
        rules, pending = [], [(self.root_place, self.grammar.start, last, torch.zeros_like(last))]
        while pending and len(rules) < 3 * len(words):
            place, symbol, state, output = pending.pop()
            state, output, logits = self.expand([place], [symbol], state, output, memory, padding)
            rules.append(rule := int(logits.argmax()))
            pending += [
                (rule * self.most_parts + k, part, state, output) for k, part in self.subtrees(rule)[::-1]
            ]
        return traversal(self.grammar, rules)


def train(network: Seq2Seq | Seq2Tree, programs: Sequence[Program], steps: int, seed: int) -> None:
    """Teacher forcing, with the guider's curriculum, batch size and Adam betas."""
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE, (0.9, 0.9))
    lengths = [len(program.sentence.words) for program in programs]
    for step, batch in enumerate(
        curriculum(lengths, [1.0] * len(lengths), steps, np.random.default_rng(seed))
    ):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * min(1, 4 * (1 - step / steps))
        optimizer.zero_grad()
        network.loss([programs[index] for index in batch]).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
