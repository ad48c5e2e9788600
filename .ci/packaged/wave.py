"""The standard library has a module of this name."""


class Wave:
    def __init__(self, number):
        self.number = number
        if number % 2:
            self.boss = "Ogre"


def next_wave(number):
    return Wave(number + 1)
