import torch


def make_inputs(draw, M, N):
    (home_x, home_y), (shop_x, shop_y) = 10 * torch.rand(2, M), 10 * torch.rand(2, N)
    return {"home_x": home_x, "home_y": home_y, "shop_x": shop_x, "shop_y": shop_y}


def expected(home_x, home_y, shop_x, shop_y):
    return torch.hypot(home_x[:, None] - shop_x, home_y[:, None] - shop_y)


def mistake_no_root(kernel, **points):
    yield expected(**points).square()


def mistake_sides_added(kernel, home_x, home_y, shop_x, shop_y):
    yield (home_x[:, None] - shop_x).abs() + (home_y[:, None] - shop_y).abs()


def mistake_coordinates_mixed(kernel, home_x, home_y, shop_x, shop_y):
    yield expected(home_x, home_x, shop_x, shop_y)
    yield expected(home_x, home_y, shop_x, shop_x)
    yield expected(home_x, home_x, shop_x, shop_x)
    yield expected(home_x, home_y, shop_y, shop_x)
