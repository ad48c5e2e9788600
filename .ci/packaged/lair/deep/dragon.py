class Dragon:
    def __init__(self):
        self.heads = 0

    def grow(self):
        self.heads += 1


def roar(times):
    return "R" * times
