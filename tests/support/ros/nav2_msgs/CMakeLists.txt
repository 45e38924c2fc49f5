# The ROS wheels that the tests use have no Nav2, so its two actions are generated here. Their goals are the same in
# Humble and Jazzy. To cover both kinds of result, NavigateToPose has Jazzy's, with an error code, and Spin has Humble's.
cmake_minimum_required(VERSION 3.20)
project(nav2_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
rosidl_generate_interfaces(${PROJECT_NAME} action/NavigateToPose.action action/Spin.action DEPENDENCIES geometry_msgs)
ament_package()
