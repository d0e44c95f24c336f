"""The one model: scale, search, weigh and vote. Start with `model.py`. No scikit-learn here."""
