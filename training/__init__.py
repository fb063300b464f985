"""The batch job that boosts language-model learners."""
