"""Generates keyword spam and gibberish from good text."""

import base64
import random
import string

_KEYBOARD_ROWS = ["qwertyuiop", "asdfghjkl", "zxcvbnm"]


def generate_spam(text: str, rng: random.Random) -> str:
    """Return obvious spam or gibberish that is derived from the good `text`."""
    words = text.split()
    if not words:
        return text
    start = rng.randrange(max(len(words) - 300, 1))
    words = words[start : start + rng.randint(60, 300)]
    transform = rng.choice(
        [
            _stuff_keywords,
            _generate_keyword_list,
            _generate_keyword_list,
            _repeat_phrase,
            _generate_gibberish,
        ]
    )
    spam_words = transform(words, rng)
    punctuation = rng.choice(["", "", ".", "!", ","])
    sentence_length, separator = rng.randint(6, 40), rng.choice([" ", " ", "\n"])
    sentences = (
        " ".join(spam_words[i : i + sentence_length]) + punctuation
        for i in range(0, len(spam_words), sentence_length)
    )
    return separator.join(
        sentence.capitalize() if punctuation else sentence for sentence in sentences
    )


def _sample_keywords(words: list[str], count: int, rng: random.Random) -> list[str]:
    unique_words = sorted({word.strip(string.punctuation).lower() for word in words})
    candidates = [word for word in unique_words if len(word) > 3] or unique_words
    return rng.sample(candidates, min(count, len(candidates)))


def _stuff_keywords(words: list[str], rng: random.Random) -> list[str]:
    keywords = _sample_keywords(words, rng.randint(2, 6), rng)
    result = []
    for start in range(0, len(words), 4):
        result += words[start : start + rng.randint(1, 4)]
        result += keywords[rng.randrange(len(keywords) - 1 or 1) :][:4]
    return result


def _generate_keyword_list(words: list[str], rng: random.Random) -> list[str]:
    keywords = _sample_keywords(words, rng.choice([5, 10, 20, 40, 200]), rng)
    skew, comma_probability = rng.random(), rng.choice([0, 0, 0.3])
    weights = [(rank + 1) ** -skew for rank in range(len(keywords))]
    sampled_words = rng.choices(keywords, weights, k=len(words))
    return [word + "," * (rng.random() < comma_probability) for word in sampled_words]


def _repeat_phrase(words: list[str], rng: random.Random) -> list[str]:
    phrase = words[: rng.randint(1, 8)]
    return phrase * (len(words) // len(phrase))


def _generate_gibberish(words: list[str], rng: random.Random) -> list[str]:
    if rng.random() < 0.15:
        return [base64.b64encode(rng.randbytes(rng.randint(3, 40))).decode() for _ in words]
    printable_chars = string.ascii_letters + string.digits + string.punctuation
    alphabets = rng.choice([[string.ascii_lowercase], _KEYBOARD_ROWS, [printable_chars]])
    return ["".join(rng.choices(rng.choice(alphabets), k=rng.randint(2, 10))) for _ in words]
