"""Playing cards and their labels. A card is the integer `suit * RANK_COUNT + rank`."""

RANKS = "A23456789TJQK"
SUITS = "CDHS"
RANK_COUNT = len(RANKS)
SUIT_COUNT = len(SUITS)
CLUBS, DIAMONDS, HEARTS, SPADES = range(SUIT_COUNT)
PACK = tuple(rank + suit for suit in SUITS for rank in RANKS)
CARD_BY_CODE = {code: card for card, code in enumerate(PACK)}

RANK_LABELS = tuple(rank.replace("T", "10") for rank in RANKS)
SUIT_SYMBOLS = "♣♦♥♠"
CARD_LABELS = tuple(rank + symbol for symbol in SUIT_SYMBOLS for rank in RANK_LABELS)
RANK_NAMES_WITH_ARTICLE = (
    "an ace",
    "a two",
    "a three",
    "a four",
    "a five",
    "a six",
    "a seven",
    "an eight",
    "a nine",
    "a ten",
    "a jack",
    "a queen",
    "a king",
)
SUIT_NAMES = ("clubs", "diamonds", "hearts", "spades")
RANK_NAMES = tuple(name.split()[1] for name in RANK_NAMES_WITH_ARTICLE)
CARD_NAMES = tuple(f"{rank} of {suit}" for suit in SUIT_NAMES for rank in RANK_NAMES)
NUMBER_WORDS = ("one", "two", "three", "four")
