from ..service.extensions import Extension


class Jobs(Extension):
    pass
