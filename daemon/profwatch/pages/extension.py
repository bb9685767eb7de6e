from ..service.extensions import Extension


class Pages(Extension):
    pass
