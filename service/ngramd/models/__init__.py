"""The LanguageModel interface, and one package for each kind of model. Inference only."""
