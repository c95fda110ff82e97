"""The encoder of SASRec and BERT4Rec, on which several diffusion models build."""

from collections.abc import Iterator

from torch import Tensor, nn

from recommenders.config import Dropout
from recommenders.inputs import Histories
from recommenders.layers.dropout import Drop
from recommenders.layers.packing import Packing
from recommenders.layers.transformer import PostNormBlock, SelfAttention, Transformer, layer_norm, small_table
from recommenders.sequential.base import SequenceConfig
from recommenders.sequential.batches import Sequences, query_sequences


class EncoderConfig(SequenceConfig):
    """The settings of an ``ItemEncoder``."""

    attention_dropout: Dropout | None = None
    """The dropout on attention weights. Unset, it follows ``dropout``."""

    def attentions(self, causal: bool) -> Iterator[SelfAttention]:
        """A new attention layer for each block."""
        dropout = self.dropout if self.attention_dropout is None else self.attention_dropout
        return (SelfAttention(self.hidden, self.heads, dropout, causal) for _ in range(self.layers))


class ItemEncoder(nn.Module):
    """Post-norm blocks over item vectors and learnt positions. The table's last row is the spare token.

    A causal encoder predicts from the last item. A bidirectional one needs a further slot, for a mask.
    """

    def __init__(self, config: EncoderConfig, item_count: int, causal: bool, expansion: int = 4) -> None:
        super().__init__()
        width, self.causal, self.spare = config.hidden, causal, item_count
        self.table = small_table(item_count + 1, width)
        self.positions = small_table(config.history + (not causal), width)
        self.entry = nn.Sequential(layer_norm(width), Drop(config.dropout))
        attentions = config.attentions(causal)
        self.transformer = Transformer(PostNormBlock(each, expansion * width, config.dropout) for each in attentions)

    @property
    def catalogue(self) -> Tensor:
        """The vectors of all items, without the spare token."""
        return self.table[:-1]

    def vectors(self, items: Tensor) -> Tensor:
        """The vector of each of these items."""
        return self.table.index_select(0, items)

    def encode(self, vectors: Tensor, packing: Packing, last_only: bool = False) -> Tensor:
        tokens = self.entry(vectors + self.positions.index_select(0, packing.ages))
        return self.transformer.forward(tokens, packing, last_only)

    def forward(self, sequences: Sequences, last_only: bool = False) -> Tensor:
        """A state for each token or, with ``last_only``, for each sequence."""
        return self.encode(self.vectors(sequences.items), sequences.packing, last_only)

    def next_states(self, histories: Histories) -> Tensor:
        """For each history, the state that predicts what follows it."""
        return self.forward(query_sequences(histories, self.spare, with_slot=not self.causal), last_only=True)
