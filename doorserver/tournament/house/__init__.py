"""House players: their play of each deal, their scores, and the analysis of mistakes."""
