/* Convolution, pooling and resizing. */
#include "tests/capture/op_case.h"

TestSuite(spatial_ops, .timeout = 300);

#define CONV(...) (&(rp_conv_options){sizeof(rp_conv_options), __VA_ARGS__})
#define POOL(...) (&(rp_pool_options){sizeof(rp_pool_options), __VA_ARGS__})

OP_CASE(spatial_ops, conv1d, rp_conv(a, b, c, NULL),
        F32(RP_SHAPE(1, 2, 2), 0.902832, -2.69775, 1.94873, 1.40186),
        {VARIED(1, 2, N(4)), VARIED(2, 2, 3), VARIED(2)});
OP_CASE(spatial_ops, conv2d, rp_conv2d(a, b, c, 2, 1),
        F32(RP_SHAPE(2, 2, 2, 2), -4.06201, -1.95215, -2.49854, -4.33154, 5.20508, -3.99414,
            4.28271, -2.65332, -2.9292, 0.27002, -5.4375, -2.5542, -1.2373, -3.23193, 0.978516,
            -5.08789),
        {VARIED(N(2), 2, 4, 3), VARIED(2, 2, 3, 3), VARIED(2)});
OP_CASE(spatial_ops, conv2d_dilated_in_groups,
        rp_conv(a, b, NULL,
                CONV(.stride = {1, 2}, .padding = {1, 0}, .dilation = {2, 1}, .groups = 2)),
        F32(RP_SHAPE(1, 4, 2, 2), 2.64062, -0.348145, 0.0375977, 0.26709, 2.37402, -0.566895,
            0.687012, 0.273926, -1.96777, 1.79688, -1.87207, -3.32227, -1.75586, 1.36621, -2.125,
            -2.83691),
        {VARIED(1, 4, 2, N(5)), VARIED(4, 2, 2, 2)});
OP_CASE(spatial_ops, conv3d, rp_conv(a, b, NULL, CONV(.padding = {0, 0, 1})),
        F32(RP_SHAPE(1, 1, 2, 1, 3), 1.64111, 4.54492, -3.15576, 1.28516, -3.88428, 2.38232),
        {VARIED(1, 2, N(3), 2, 2), VARIED(1, 2, 2, 2, 2)});
OP_CASE(spatial_ops, conv_transpose1d,
        rp_conv_transpose(a, b, c, CONV(.stride = {2}, .padding = {1}, .output_padding = {1})),
        F32(RP_SHAPE(1, 2, 6), -1.45947, -0.165527, -0.91748, -2.73096, -0.375488, -1.62012,
            -1.19189, -0.0639648, 0.0727539, -1.18408, 1.3374, 0.0927734),
        {VARIED(1, 2, N(3)), VARIED(2, 2, 3), VARIED(2)});
OP_CASE(spatial_ops, conv_transpose2d_in_groups,
        rp_conv_transpose(a, b, NULL, CONV(.stride = {1, 2}, .groups = 2)),
        F32(RP_SHAPE(1, 2, 3, 3), 1.83008, 0, 1.64941, -1.70996, 0, 0.849121, 0.821289, 0,
            -0.0883789, 0.518555, 0, -0.654785, 2.5459, 0, -0.776367, 0.0761719, 0, -2.07275),
        {VARIED(N(1), 4, 2, 2), VARIED(4, 1, 2, 1)});
OP_CASE(spatial_ops, conv_transpose_padded_beyond_its_stride,
        rp_conv_transpose(a, b, NULL, CONV(.padding = {1}, .dilation = {3}, .output_padding = {2})),
        F32(RP_SHAPE(1, 1, 6), 0.520752, -0.906494, 0.123291, 0.032959, -0.057373, 0),
        {VARIED(1, 1, N(3)), VARIED(1, 1, 2)});

OP_CASE(spatial_ops, max_pool, rp_max_pool(a, RP_SHAPE(2, 2), NULL),
        F32(RP_SHAPE(1, 2, 2, 2), 1.04688, 0.734375, 1.35938, 0.515625, 0.921875, 1.23438, 0.703125,
            1.54688),
        {VARIED(1, 2, N(5), 4)});
OP_CASE(spatial_ops, max_pool_overlapping,
        rp_max_pool(a, RP_SHAPE(3, 3), POOL(.stride = {2, 2}, .padding = {1, 1})),
        F32(RP_SHAPE(1, 2, 3), 1.04688, 1.35938, 1.35938, 1.14062, 1.35938, 1.45312),
        {VARIED(1, N(4), 5)});
OP_CASE(spatial_ops, max_pool_dilated,
        rp_max_pool(a, RP_SHAPE(2), POOL(.stride = {1}, .dilation = {3})),
        F32(RP_SHAPE(2, 3), -1.26562, -0.109375, 1.04688, -0.640625, 0.515625, 1.35938),
        {VARIED(2, N(6))});
OP_CASE(spatial_ops, max_pool_with_a_long_window, rp_max_pool(a, RP_SHAPE(9), POOL(.stride = {2})),
        F32(RP_SHAPE(2, 2), 1.35938, 1.35938, 1.45312, 1.45312), {VARIED(2, N(12))});
OP_CASE(spatial_ops, max_pool_in_ceil_mode,
        rp_max_pool(a, RP_SHAPE(2, 2), POOL(.padding = {1, 0}, .ceil_mode = true)),
        F32(RP_SHAPE(1, 3, 2), -0.421875, 0.734375, 0.203125, 1.35938, 0.828125, -1.17188),
        {VARIED(1, N(5), 3)});
OP_CASE(spatial_ops, max_pool3d, rp_max_pool(a, RP_SHAPE(2, 2, 2), NULL),
        F32(RP_SHAPE(1, 1, 2, 1, 2, 1), 1.35938, 1.04688, 1.45312, 1.54688),
        {VARIED(1, N(1), 2, 2, 4, 2)});
OP_CASE(spatial_ops, max_pool_gives_the_slope_to_the_first,
        slope(rp_max_pool(a, RP_SHAPE(2, 2), NULL), a),
        F32(RP_SHAPE(1, 2, 4), 0, 1, 1, 0, 0, 0, 0, 0),
        {F32(RP_SHAPE(N(1), 2, 4), 0, 1, 2, 2, 1, 1, 2, 2)}, .rough = true);
OP_CASE(spatial_ops, max_pool_keeps_nan, rp_max_pool(a, RP_SHAPE(2), NULL),
        F32(RP_SHAPE(1, 2), NAN, 3), {F32(RP_SHAPE(1, N(4)), 1, NAN, 2, 3)}, .rough = true);
OP_CASE(spatial_ops, avg_pool, rp_avg_pool(a, RP_SHAPE(2, 2), NULL),
        F32(RP_SHAPE(1, 2, 2), -0.476562, 0.257812, 0.0390625, -0.015625), {VARIED(1, N(4), 5)});
OP_CASE(spatial_ops, avg_pool_counts_padding,
        rp_avg_pool(a, RP_SHAPE(3), POOL(.stride = {2}, .padding = {1}, .ceil_mode = true)),
        F32(RP_SHAPE(1, 4), -0.666667, -0.317708, -0.109375, 0.523438), {VARIED(1, N(6))});
OP_CASE(spatial_ops, avg_pool_counts_no_corner_beyond_the_padding,
        rp_avg_pool(a, RP_SHAPE(2, 2), POOL(.padding = {0, 1}, .ceil_mode = true)),
        F32(RP_SHAPE(1, 2, 2), -0.210938, -0.421875, -0.0546875, 0.523438), {VARIED(1, N(3), 2)});
OP_CASE(spatial_ops, avg_pool_without_padding,
        rp_avg_pool(a, RP_SHAPE(3, 2),
                    POOL(.stride = {2, 1}, .padding = {1, 1}, .exclude_padding = true)),
        F32(RP_SHAPE(1, 2, 3), -0.421875, -0.632812, -0.84375, 0.3125, 0.101562, -0.109375),
        {VARIED(1, N(3), 2)});
OP_CASE(spatial_ops, adaptive_avg_pool, rp_adaptive_avg_pool(a, RP_SHAPE(3, 2)),
        F32(RP_SHAPE(1, 3, 2), -0.84375, 0.3125, -0.375, 0.255208, 0.09375, -0.328125),
        {VARIED(1, N(5), 3)});
OP_CASE(spatial_ops, adaptive_avg_pool_to_one, rp_adaptive_avg_pool(a, RP_SHAPE(1, 1)),
        F32(RP_SHAPE(2, 1, 1), -0.109375, -0.223958), {VARIED(2, N(3), 3)});
OP_CASE(spatial_ops, adaptive_avg_pool_upwards, rp_adaptive_avg_pool(a, RP_SHAPE(5)),
        F32(RP_SHAPE(1, 5), -1.57812, -1, -0.421875, 0.15625, 0.734375), {VARIED(1, N(3))});
OP_CASE(spatial_ops, adaptive_max_pool, rp_adaptive_max_pool(a, RP_SHAPE(3, 2)),
        F32(RP_SHAPE(1, 3, 2), -0.109375, 1.04688, 0.515625, 1.35938, 0.828125, 0.828125),
        {VARIED(1, N(5), 3)});
OP_CASE(spatial_ops, adaptive_max_pool_evenly, rp_adaptive_max_pool(a, RP_SHAPE(2, 1)),
        F32(RP_SHAPE(2, 2, 1), 1.04688, 1.35938, 1.14062, 1.45312), {VARIED(N(2), 4, 3)});

OP_CASE(spatial_ops, resize_nearest, rp_resize_nearest(a, RP_SHAPE(3, 2)),
        F32(RP_SHAPE(1, 1, 3, 2), -1.57812, 0.734375, -1.57812, 0.734375, 1.04688, 0.203125),
        {VARIED(1, 1, N(2), 5)});
OP_CASE(spatial_ops, resize_nearest_to_a_dim,
        rp_resize_nearest(a, RP_SHAPE(rp_dim_mul(capture, 2, n))),
        OF(RP_U8, RP_SHAPE(1, 1, 4), 7, 7, 9, 9), {OF(RP_U8, RP_SHAPE(1, 1, N(2)), 7, 9)});
OP_CASE(spatial_ops, resize_bilinear, rp_resize_linear(a, RP_SHAPE(3, 2), false),
        F32(RP_SHAPE(1, 1, 3, 2), -0.710938, -0.976562, -0.582031, -0.0585938, -0.453125, 0.859375),
        {VARIED(1, 1, N(2), 5)});
OP_CASE(spatial_ops, resize_bilinear_by_corners, rp_resize_linear(a, RP_SHAPE(4, 1), true),
        F32(RP_SHAPE(1, 1, 4, 1), -1.57812, -0.0364583, 0.453125, -0.109375),
        {VARIED(1, 1, N(3), 2)});
